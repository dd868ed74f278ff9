"""The switch: turning it on and off, auditing it, and packing weights for it."""
