"""The backend of `torch.compile`. backend.py says how its parts fit together."""
