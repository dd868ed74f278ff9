"""What the functions accept, return and refuse."""

import numpy as np
import pytest

import tilewise as tw
from support import FLOATS, HAS_LONG_DOUBLE, assert_same_bits, needs_fork, run_python

each_function = pytest.mark.parametrize("function", [tw.acosh, tw.ndtri, tw.ndtr])
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


@each_function
@each_float
def test_scalars_give_numpy_scalars(function, dtype):
    expected = function(np.ones(1, dtype))[0]
    for scalar in (dtype.type(1), np.ones((), dtype)):
        assert type(function(scalar)) is dtype.type
        assert function(scalar) == expected
    out = np.full((), 7, dtype)
    assert function(dtype.type(1), out) is out
    assert out == expected


@each_function
def test_python_values_become_float64(function):
    for value in (1, True, 1.5, 10**30, [1, 2], ((0.5,), (3,)), range(3), [], [[], []]):
        assert_same_bits(function(value), function(np.array(value, float)))


def test_read_only_arrays_and_subclasses(tmp_path):
    x = np.arange(1.0, 7.0).reshape(2, 3)
    np.save(tmp_path / "x.npy", x)
    result = tw.acosh(np.load(tmp_path / "x.npy", mmap_mode="r"))
    assert type(result) is np.ndarray
    assert_same_bits(result, tw.acosh(x))


def test_as_many_axes_as_numpy_allows():
    x = np.arange(1.0, 7.0).reshape(2, *[1] * 62, 3)
    assert_same_bits(tw.acosh(x.T).ravel(), tw.acosh(x.T.ravel()))
    assert tw.isclose(x.T, x.T[0]).ravel().tolist() == [True, True] + [False] * 4


@pytest.mark.parametrize("value", [1j, "1", None, [1, None], np.zeros(1, "m8[s]")])
def test_other_types_are_refused(value):
    with pytest.raises(TypeError, match="p must hold"):
        tw.ndtri(value)


def test_long_doubles_are_refused_unless_they_are_doubles():
    p, z = np.full(2, 0.3, np.longdouble), np.clongdouble(1j)
    if HAS_LONG_DOUBLE:
        with pytest.raises(TypeError, match="p must hold"):
            tw.ndtri(p)
        with pytest.raises(TypeError, match=r"b must hold.*complex256"):
            tw.isclose(1.0, z)
    else:
        assert_same_bits(tw.ndtri(p), tw.ndtri([0.3, 0.3]))
        assert tw.isclose([1j, 1], z).tolist() == [True, False]


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros(3, np.float32), TypeError, "dtype float64"),
        (np.zeros(3, ">f8"), TypeError, "dtype float64"),
        (np.zeros((2, 3)), ValueError, r"shape \(3,\)"),
        (np.frombuffer(bytes(24)), ValueError, "writable"),
        (np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,)), ValueError, "broadcast"),
        ([0.0] * 3, TypeError, "array"),
    ],
)
def test_a_wrong_out_is_refused_untouched(out, error, message):
    with pytest.raises(error, match=f"out must .*{message}"):
        tw.acosh(np.full(3, 2.0), out=out)
    assert not np.any(out)


@each_float
def test_tensors_go_in_and_come_out(torch, dtype):
    tensor = torch.arange(1, 7).reshape(2, 3).to(getattr(torch, dtype.name)).T
    expected = tw.acosh(np.arange(1, 7).reshape(2, 3).astype(dtype).T).astype(float).tolist()
    result = tw.acosh(tensor)
    assert (result.dtype, result.stride(), result.tolist()) == (tensor.dtype, (1, 3), expected)
    assert tw.acosh(tensor[0, 0]).dim() == 0
    assert tw.isclose(tensor, 1).dtype == tw.isclose(1, tensor).dtype == torch.bool
    assert type(tw.isclose(np.ones(2), tensor)) is np.ndarray
    assert tw.allclose(tensor, tensor) is True
    assert tw.acosh(tensor, out=tensor) is tensor
    assert tensor.tolist() == expected


def test_a_tensor_that_needs_a_gradient_is_refused(torch):
    with pytest.raises(ValueError, match=r"b\.detach\(\)"):
        tw.isclose(1.0, torch.ones(2, requires_grad=True))


def test_flushing_subnormals_changes_nothing(torch):
    tiny = np.full(40, 1e-40, np.float32)
    halves = tiny.astype(FLOATS[1])

    def results():
        close = [tw.isclose(x, y, 0, 0) for x in (tiny, halves) for y in (0, 1e-40)]
        return np.array([*close, tw.isclose(tiny, 0, 0, 2e-40)]), tw.ndtri(tiny)

    expected = results()
    assert expected[0][:, 0].tolist() == [False, True, False, True, True]
    torch.set_flush_denormal(True)
    try:
        flushed = results()
    finally:
        torch.set_flush_denormal(False)
    for actual, wanted in zip(flushed, expected, strict=True):
        assert_same_bits(actual, wanted)


@needs_fork
def test_threads_and_forks_may_race_to_fill_the_16_bit_tables():
    run_python("""
        import os, threading
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, tilewise as tw

        x = np.arange(0x3C01, 0x7C00, dtype=np.uint16).view(np.float16)
        expected = np.arccosh(x.astype(float)).astype(np.float16)
        start = threading.Barrier(9)

        def is_right():
            return np.array_equal(tw.acosh(x), expected)

        with ThreadPoolExecutor(8) as pool:
            calls = [pool.submit(lambda: (start.wait(), is_right())[1]) for _ in range(8)]
            start.wait()
            if os.fork() == 0:
                os._exit(not is_right())
        assert all(call.result() for call in calls)
        assert os.wait()[1] == 0
    """)
