"""RoIAlign and BorderAlign as PyTorch layers and functions, with autograd."""
