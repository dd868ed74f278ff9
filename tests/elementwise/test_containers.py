"""pandas, xarray, masked and Dask arrays come back as they went in."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewise as tw

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")
da = pytest.importorskip("dask.array")

VALUES = np.array([[0.25, 1.0, 1.5], [0.75, 0.5, 30.0]], np.float32)
unary = pytest.mark.parametrize("function", [tw.acosh, tw.ndtri, tw.ndtr])


@unary
def test_series_keeps_index_name_and_dtype(function):
    series = pd.Series(VALUES[0], index=list("abc"), name="p")
    expected = pd.Series(function(VALUES[0]), index=list("abc"), name="p")
    pd.testing.assert_series_equal(function(series), expected, check_exact=True)


@unary
def test_frame_keeps_labels_and_each_columns_dtype(function):
    columns = {"single": VALUES[0], "double": VALUES[1].astype(float), "whole": np.arange(3)}
    expected = pd.DataFrame({k: function(v) for k, v in columns.items()}, index=list("abc"))
    result = function(pd.DataFrame(columns, index=list("abc")))
    pd.testing.assert_frame_equal(result, expected, check_exact=True)


def test_index_stays_an_index():
    pd.testing.assert_index_equal(tw.acosh(pd.Index([1], name="i")), pd.Index([0.0], name="i"))


def test_series_and_frames_are_aligned_by_label():
    a, b = pd.Series({"x": 1.0, "y": 2.0, "z": 3.0}), pd.Series({"y": 2.0, "x": 1.0})
    assert tw.isclose(a, b).to_dict() == {"x": True, "y": True, "z": False}
    assert not tw.allclose(a, b)
    assert tw.allclose(a[:2], b) is True
    frame = pd.DataFrame(VALUES, columns=list("abc"))
    assert tw.allclose(frame, frame.iloc[::-1, ::-1]) is True
    assert tw.allclose(frame, frame + 1) is False


def test_tolerances_are_aligned_too():
    a, atol = pd.Series({"x": 1.0, "y": 2.0}), pd.Series({"y": 0.0, "x": 5.0})
    assert tw.isclose(a, 0, atol=atol).to_dict() == {"x": True, "y": False}


def test_python_numbers_stay_weak_beside_a_frame():
    frame = pd.DataFrame(np.full((2, 2), 0.1, np.float32))
    assert tw.allclose(frame, 0.1, rtol=0, atol=0)
    assert not tw.allclose(frame, np.float64(0.1), rtol=0, atol=0)


@pytest.mark.parametrize(("dtype", "result"), [("Float32", "Float32"), ("Int64", "Float64")])
def test_nullable_dtypes_keep_missing_values(dtype, result):
    series = pd.Series([1, None, 1], dtype=dtype)
    pd.testing.assert_series_equal(tw.acosh(series), pd.Series([0, None, 0], dtype=result))
    close = pd.Series([True, None, True], dtype="boolean")
    pd.testing.assert_series_equal(tw.isclose(series, 1), close)
    frame = series.to_frame("a")
    pd.testing.assert_frame_equal(tw.isclose(frame, frame[::-1]), close.to_frame("a"))
    pd.testing.assert_frame_equal(tw.isclose(frame, [1], atol=frame), close.to_frame("a"))


@pytest.mark.parametrize("dtype", ["float32[pyarrow]", "int64[pyarrow]"])
def test_arrows_nulls_stay_missing_in_a_comparison(dtype):
    pytest.importorskip("pyarrow")
    gap, full = pd.Series([1, None, 3], dtype=dtype), pd.Series([1, 2, 3], dtype=dtype)
    close = pd.Series([True, None, True], dtype="bool[pyarrow]")
    pd.testing.assert_series_equal(tw.isclose(full, gap[::-1]), close)
    for kind in (pd.Series, pd.DataFrame, pd.array):
        assert tw.allclose(kind(gap), kind(gap))
        assert not tw.allclose(kind(gap), kind(full))
        assert not tw.allclose(kind(gap), kind(gap + 1))


def test_text_columns_are_refused():
    with pytest.raises(TypeError):
        tw.acosh(pd.DataFrame({"a": [1.0], "b": ["one"]}))


def test_complex_dask_arrays_are_refused_at_once():
    with pytest.raises(TypeError, match=r"takes numbers.*complex128"):
        tw.acosh(da.ones(2, dtype=complex))


@pytest.mark.filterwarnings("error")
def test_masked_float16_gives_no_warning():
    assert tw.acosh(np.ma.array([1, 2], np.float16, mask=[0, 1])).tolist() == [0, None]


@unary
def test_data_array_and_dataset_keep_labels(function):
    array = xr.DataArray(VALUES, coords={"t": [10, 20], "x": list("abc")}, name="p")
    expected = array.copy(data=function(VALUES))
    xr.testing.assert_identical(function(array), expected)
    xr.testing.assert_identical(function(array.to_dataset()), expected.to_dataset())


def test_data_arrays_broadcast_by_name():
    array = xr.DataArray(VALUES, coords={"t": [10, 20], "x": list("abc")})
    assert tw.allclose(array, array.T) is True
    close = tw.isclose(array, array.sel(x="a", drop=True))
    assert close.dims == ("t", "x")
    assert_array_equal(close, [[True, False, False]] * 2)
    assert_array_equal(tw.isclose(array, [0.25, 0.5, 0]), np.eye(2, 3, dtype=bool))


def test_allclose_sees_every_variable_of_a_dataset():
    dataset = xr.Dataset({"a": ("x", [1.0, 1.0]), "b": ("x", [1.0, 2.0])})
    assert tw.allclose(dataset, dataset) is True
    assert tw.allclose(dataset, 1.0) is False


@unary
def test_masked_array_keeps_a_mask_of_its_own(function):
    masked = np.ma.array(VALUES, mask=VALUES > 1, fill_value=-1)
    result = function(masked)
    assert_array_equal(result.mask, masked.mask)
    assert not np.shares_memory(result.mask, masked.mask)
    assert_array_equal(result.filled(), np.where(masked.mask, -1, function(VALUES)))
    assert function(np.ma.masked) is np.ma.masked


def test_masks_broadcast_and_combine():
    a = np.ma.array([[1.0], [7.0]], mask=[[False], [True]])
    b = np.ma.array([1.0, 9.0], mask=[False, True])
    assert tw.isclose(a, b).tolist() == [[True, None], [None, None]]
    assert tw.allclose(a, b) is True
    assert tw.allclose(a[1:], b) is True
    assert tw.allclose(a, b + 1) is False


def test_masked_out_takes_the_operands_mask():
    out = np.ma.array([5.0, 5.0], mask=[True, False])
    assert tw.acosh(np.ma.array([1.0, 2.0], mask=[False, True]), out=out) is out
    assert out.tolist() == [0.0, None]
    assert tw.acosh(np.ones(2), out=out).tolist() == [0.0, 0.0]


def test_out_with_labelled_operands():
    out = np.empty_like(VALUES)
    assert tw.ndtr(pd.DataFrame(VALUES), out=out) is out
    assert_array_equal(out, tw.ndtr(VALUES))
    series, close = pd.Series([1.0, 2.0]), np.zeros(2, bool)
    assert tw.isclose(series, series[::-1], out=close) is close
    assert close.all()


def never_computed(block):
    raise AssertionError("the array was computed")


@unary
def test_dask_array_stays_lazy(function):
    chunked = da.from_array(VALUES, chunks=(1, 2))
    trap = chunked.map_blocks(never_computed, meta=VALUES[:0, :0])
    result = function(trap)
    assert (result.chunks, result.dtype) == (chunked.chunks, np.float32)
    assert result.name == function(trap).name
    assert isinstance(function(xr.DataArray(trap)).data, da.Array)
    assert_array_equal(function(chunked).compute(), function(VALUES))
    with pytest.raises(TypeError, match="lazy"):
        function(trap, out=np.empty_like(VALUES))
    with pytest.raises(TypeError, match="lazy"):
        tw.show_plan(function, trap)


def test_dask_comparisons():
    chunked = da.from_array(VALUES, chunks=(1, 2))
    close = tw.isclose(VALUES[0], chunked, atol=0.5)
    assert isinstance(close, da.Array)
    assert_array_equal(close.compute(), [[True, True, True], [True, True, False]])
    assert tw.isclose(chunked, 1.0).name != tw.isclose(chunked, 2.0).name
    assert tw.allclose(chunked, VALUES) is True


@pytest.mark.parametrize("name", tw.__all__)
def test_every_public_name_pickles(name):
    assert pickle.loads(pickle.dumps(getattr(tw, name))) == getattr(tw, name)


def test_allclose_needs_a_partner_for_every_label():
    def along_x(values, labels):
        return xr.DataArray(values, coords={"x": labels})

    a = along_x([1.0, 2.0], [0, 1])
    assert tw.allclose(a, along_x([2.0, 1.0], [1, 0]))
    assert not tw.allclose(a, along_x([100.0, 200.0], [2, 3]))
    assert not tw.allclose(a, along_x([1.0], [0]))
    assert tw.allclose(xr.Dataset({"u": a}), xr.Dataset({"u": a}))
    assert not tw.allclose(xr.Dataset({"u": a}), xr.Dataset({"u": a, "v": a}))
    assert not tw.allclose(pd.Series([1, 2], dtype="Int64"), pd.Series([1], dtype="Int64"))


def test_a_frame_that_mixes_floats_and_booleans():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [True, False]})
    assert tw.isclose(frame, frame.assign(b=True)).values.tolist() == [[True, True], [True, False]]
