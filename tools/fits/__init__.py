"""The polynomials and constants that `tools.fit_coefficients` writes."""
