"""Models with eight-bit weights: the operators, the layer, and the function that converts one."""
