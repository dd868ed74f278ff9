"""Rank-gaussianises each row of a table in a parallel Numba loop that calls tilewise's ndtri."""

import ctypes
import sys

import numba
import numpy as np
from numpy.typing import NDArray

import tilewise

name = {"win32": "tilewise.dll", "darwin": "libtilewise.dylib"}.get(sys.platform, "libtilewise.so")
library = ctypes.CDLL(f"{tilewise.get_library_dir()}/{name}")
ndtri = library.tw_ndtri_f64
ndtri.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_ssize_t]
ndtri.restype = ctypes.c_int


@numba.njit(parallel=True)  # type: ignore[untyped-decorator]
def rank_gaussianise(table: NDArray[np.float64]) -> NDArray[np.float64]:
    rows, count = table.shape
    scores = np.empty((rows, count))
    failures = 0
    for i in numba.prange(rows):
        row = scores[i]
        for rank, column in enumerate(np.argsort(table[i])):
            row[column] = (rank + 0.5) / count
        failures += ndtri(row.ctypes.data, row.ctypes.data, count) != 0
    if failures:
        raise RuntimeError("tw_ndtri_f64 failed")
    return scores


if __name__ == "__main__":
    skewed = np.random.default_rng(0).lognormal(size=(8, 10_000))
    for name, values in ("before", skewed), ("after", rank_gaussianise(skewed)):
        print(f"{name}: mean {values.mean():.3f}, deviation {values.std():.3f}")
