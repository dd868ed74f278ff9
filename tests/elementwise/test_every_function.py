"""Each function of the table has what acosh has: layouts, threads, containers and a C form."""

import pickle

import numpy as np
import pytest

import tilewise as tw
from c_library import SUFFIXES, call
from support import FLOATS, assert_same_bits
from tilewise._function_table import FUNCTIONS

UNARY = [getattr(tw, x.name) for x in FUNCTIONS if x.arity == 1 and x.is_public]
pytestmark = pytest.mark.parametrize("function", UNARY)


def test_nothing_outside_an_operand_is_touched(function, target, guarded, rng):
    for dtype in FLOATS[2:]:
        x = (rng.standard_normal(1031) ** 5).astype(dtype)
        expected = function(x)
        for n in (1, 7, 17, 1031):
            in_place = guarded(x[:n])
            assert_same_bits(function(in_place, out=in_place), expected[:n])


def test_threads_strides_and_c_give_the_same_bits(function, rng):
    values = rng.uniform(-2, 3, 300_001)
    for dtype in FLOATS:
        x, y = values.astype(dtype), np.zeros(values.size, dtype)
        with tw.num_threads(1):
            expected = function(x)
        assert_same_bits(function(x[::-3]), expected[::-3])
        assert call(f"tw_{function.__name__}_{SUFFIXES[dtype]}", x, y, x.size) == 0
        assert_same_bits(y, expected)


def test_containers_do_not_swap_in_numpys_function_of_the_same_name(function, rng):
    pd, xr, da = map(pytest.importorskip, ("pandas", "xarray", "dask.array"))
    x = rng.uniform(-2, 3, 500).astype(np.float32)
    for container in pd.Series(x), xr.DataArray(x), da.from_array(x, 200), np.ma.array(x):
        result = function(container)
        assert type(result) is type(container)
        assert_same_bits(np.asarray(result), function(x))


def test_it_is_public_and_pickles(function):
    assert function.__name__ in tw.__all__
    assert pickle.loads(pickle.dumps(function)) is function
