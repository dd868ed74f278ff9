"""What `python -m tilewise.torch` puts on PYTHONPATH."""
