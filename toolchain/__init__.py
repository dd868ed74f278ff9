"""What `setup.py` builds with. None of it is installed."""
