"""One module for each family of kernels, each with a list named `CASES`."""
