"""Our overrides of PyTorch's operators, a module for each kind. They hold no arithmetic."""
