"""Reads operands: arrays, tensors, labels, units and containers go in, plain arrays come out."""
