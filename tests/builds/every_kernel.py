"""Runs each kernel of an installed tilewise, with nothing but its run-time dependencies."""

import math
from statistics import NormalDist

import numpy as np

import tilewise as tw

ones = np.ones((300, 300), np.float32)
assert (tw.sgemm(2.0, ones, ones) == 600).all()
assert tw.border_align(np.arange(16.0).reshape(1, 4, 2, 2), [[[0, 0, 1, 1]]], 2).tolist() == [
    [[[1, 6, 11, 15]]]
]
assert math.isclose(tw.acosh(2.0), math.acosh(2.0), rel_tol=1e-15)
assert math.isclose(tw.ndtri(0.975), NormalDist().inv_cdf(0.975), rel_tol=1e-14)
assert tw.isclose([1.0, 1.0], [1.000001, 1.1]).tolist() == [True, False]
tw.show_config()
print(tw.__file__)
