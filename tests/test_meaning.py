"""An operand that carries more than numbers gets its library's answer, or a TypeError."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewise as tw
from support import assert_same_bits

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")
da = pytest.importorskip("dask.array")

pytestmark = pytest.mark.filterwarnings("error")

VALUES = np.array([[2.0, 3.0], [5.0, 7.0]])
MAP, BOXES = np.ones((1, 4, 2, 2)), np.ones((1, 1, 4))
# Each reads an operand for which it knows no rule but "plain numbers".
READERS = {
    "sgemm a": lambda wrap: tw.sgemm(1, wrap(VALUES), VALUES),
    "sgemm c": lambda wrap: tw.sgemm(1, VALUES, VALUES, 1, wrap(VALUES)),
    "pack": lambda wrap: VALUES @ tw.pack(wrap(VALUES)),
    "bias": lambda wrap: tw.matmul(VALUES, VALUES, bias=wrap(VALUES[0])),
    "matmul out": lambda wrap: np.asarray(tw.matmul(VALUES, VALUES, out=wrap(VALUES.copy()))),
    "border input": lambda wrap: tw.border_align(wrap(MAP), BOXES, 2),
    "roi input": lambda wrap: tw.roi_align(wrap(MAP), [[0, 0, 0, 1, 1]], 2),
    "border boxes": lambda wrap: tw.border_samples(MAP, wrap(BOXES), 2),
}
each_reader = pytest.mark.parametrize("read", READERS.values(), ids=READERS)


@pytest.fixture(scope="module", params=["astropy", "pint"])
def quantity(request):
    if request.param == "astropy":
        return pytest.importorskip("astropy.units").Quantity
    return pytest.importorskip("pint").UnitRegistry().Quantity


def test_operands_in_one_unit_are_compared(quantity):
    km = quantity(VALUES, "km")
    assert tw.allclose(km, km) is True
    assert tw.allclose(km, 2 * km) is False
    for atol in (3.5, quantity(3.5, "km")):
        assert_array_equal(tw.isclose(km, 2 * km, atol=atol), VALUES < 3.5)
        assert_array_equal(tw.isclose(0, km, atol=atol), VALUES < 3.5)
    assert tw.allclose(km - km, np.zeros(2))
    assert tw.allclose(quantity(VALUES, ""), VALUES)


@pytest.mark.parametrize("compare", [tw.isclose, tw.allclose])
def test_operands_in_different_units_are_refused(quantity, compare):
    km, m = quantity(VALUES, "km"), quantity(VALUES, "m")
    for operands in [
        (km, m),
        (km, VALUES),
        (2.0, km),
        (pd.DataFrame(VALUES), km),
        (quantity(VALUES, "percent"), VALUES),
        (km, km, quantity(1, "percent")),
        (km, km, 0, quantity(1, "m")),
        (VALUES, VALUES, 0, quantity(1, "m")),
    ]:
        with pytest.raises(TypeError, match=r"must have (no|the) unit"):
            compare(*operands)


def test_units_inside_xarray():
    quantity = pytest.importorskip("pint").UnitRegistry().Quantity
    km, m = (xr.DataArray(quantity(VALUES, unit), dims=("i", "i2")) for unit in ("km", "m"))
    assert tw.allclose(km, km.T)
    assert tw.matmul(km, VALUES).units == km.data.units
    for call in (lambda: tw.allclose(km, m), lambda: tw.acosh(km), lambda: tw.pack(km)):
        with pytest.raises(TypeError, match="unit"):
            call()


@pytest.mark.parametrize("unit", ["km", "percent"])
def test_a_function_of_a_quantity_is_refused(quantity, unit):
    with pytest.raises(TypeError, match="x must have no unit, got a Quantity"):
        tw.acosh(quantity(VALUES, unit))
    assert_same_bits(tw.acosh(quantity(VALUES, "")), tw.acosh(VALUES))


@each_reader
def test_no_function_drops_a_unit(quantity, read):
    with pytest.raises(TypeError, match="must have no unit, got a Quantity"):
        read(lambda x: quantity(x, "km"))
    with pytest.raises(TypeError, match="Quantity"):
        read(lambda x: quantity(x, "percent"))


def test_a_product_has_the_product_of_the_units(quantity):
    km, s = quantity(VALUES, "km"), quantity(VALUES, "s")
    for a, b in [(km, km), (km, s), (VALUES, s), (km[0], km[0])]:
        assert repr(tw.matmul(a, b)) == repr(a @ b)
    assert repr(tw.matmul(km, tw.pack(VALUES))) == repr(km @ VALUES)
    assert repr(tw.matmul(km, VALUES, bias=km[0])) == repr(km @ VALUES + km[0])
    out = quantity(np.zeros((2, 2)), "km")
    assert tw.matmul(km, VALUES, out=out) is out
    assert repr(out) == repr(km @ VALUES)
    for wrong in ({"bias": s[0]}, {"bias": VALUES[0]}, {"out": s}, {"out": np.zeros((2, 2))}):
        with pytest.raises(TypeError, match="must have the unit"):
            tw.matmul(km, VALUES, **wrong)


def test_a_list_hides_no_unit_or_mask(quantity):
    warnings.filterwarnings("ignore", "The unit of the quantity is stripped")
    for row in (quantity(VALUES[0], "km"), np.ma.masked_equal(VALUES[0], 2)):
        for rows in ([VALUES[0], row], [[row]]):
            with pytest.raises(TypeError, match="a row of a must have no"):
                tw.matmul(rows, VALUES)


def test_a_flat_list_hides_no_masked_element():
    warnings.filterwarnings("ignore", ".*converting a masked element")
    with pytest.raises(TypeError, match="a must have no masked element"):
        tw.matmul(list(np.ma.masked_equal(VALUES[0], 2)), VALUES)


def test_lists_of_quantities_are_compared_with_their_units(quantity):
    km, m = ([quantity(row, unit) for row in VALUES] for unit in ("km", "m"))
    assert tw.allclose(km, km)
    assert tw.isclose([km], km[::-1]).tolist() == [[[False] * 2] * 2]
    assert tw.compare(km, quantity(VALUES, "km"))
    assert not tw.allclose([km[0], m[1]], km)
    with pytest.raises(TypeError, match="must have the unit"):
        tw.allclose(km, m)


def test_astropys_masks_and_columns():
    u = pytest.importorskip("astropy.units")
    from astropy.table import Column
    from astropy.utils.masked import Masked

    masked = Masked(VALUES, VALUES > 4)
    assert_array_equal(tw.acosh(masked).mask, masked.mask)
    assert tw.allclose(masked * u.m, VALUES.clip(0, 4) * u.m)
    assert not tw.allclose(masked, VALUES + 1)
    for operand in (masked, masked * u.m):
        with pytest.raises(TypeError, match="masked element"):
            tw.matmul(operand, VALUES)
    assert tw.allclose(Column([2.0], unit="km"), [2.0] * u.km)
    with pytest.raises(TypeError, match="Column"):
        tw.allclose(Column([2.0], unit="km"), [2.0] * u.m)


@each_reader
def test_no_function_drops_a_mask(read):
    with pytest.raises(TypeError, match="no masked element, got a MaskedArray"):
        read(lambda x: np.ma.masked_equal(x, x.flat[0]))
    assert_array_equal(read(lambda x: np.ma.masked_equal(x, -1)), read(np.asarray))


@pytest.mark.parametrize("wrap", [lambda x: x, da.from_array])
def test_a_product_of_masked_elements_is_refused(wrap):
    q = wrap(np.ma.masked_equal([2.0, -9999, 4], -9999))
    with pytest.raises(TypeError, match=r"\.filled"):
        tw.matmul(q, q)
    assert tw.matmul(q[::2], q[::2]) == 20


@pytest.mark.parametrize(
    "wrap",
    [lambda x: x, pd.Series.to_frame, lambda x: pd.array(x, "Float64"), pd.Index],
    ids=range(4),
)
def test_missing_on_one_side_is_not_close(wrap):
    def nullable(*values):
        return wrap(pd.Series(values, dtype="Float64"))

    full = wrap(pd.Series([4.0, 5]))
    assert tw.allclose(nullable(None, None), full) is False
    assert tw.allclose(full, nullable(4, None)) is False
    assert tw.allclose(nullable(4, None), 4) is False
    assert tw.allclose(nullable(4, None), nullable(None, 4)) is False
    assert tw.allclose(nullable(4, None), nullable(4, None)) is True
    assert tw.allclose(nullable(4, None), wrap(pd.Series([4, np.nan]))) is True
    assert tw.allclose(nullable(4, None), nullable(5, None)) is False
    assert tw.allclose(full, full + 1, atol=nullable(2, None)) is False


def test_missing_values_are_aligned_too():
    a = pd.Series({"x": 1, "y": None}, dtype="Int64")
    assert tw.allclose(a, a[::-1]) is True
    assert tw.allclose(a, a.set_axis(["y", "x"])) is False


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float64"])
def test_a_series_meets_the_columns(dtype):
    frame = pd.DataFrame({"x": [1, 2, 3], "y": [100, 200, 300]}, dtype=dtype)
    assert tw.allclose(frame, frame, atol=frame.std()) is True
    assert tw.allclose(frame, frame * 1.2, atol=frame.std()[::-1]) is True
    assert tw.allclose(frame, frame + 2, atol=frame.std()[::-1]) is False
    assert tw.allclose(frame, frame, atol=frame.std()[:1]) is False
    assert tw.isclose(frame.mean()[::-1], frame).to_dict("list") == {
        column: [False, True, False] for column in "xy"
    }


def test_a_product_is_aligned_by_label():
    a, b = pd.DataFrame({"x": [1.0], "y": [10.0]}), pd.Series({"y": 2.0, "x": 3.0})
    assert tw.matmul(a, b).tolist() == [23]
    assert tw.matmul(a.iloc[0], b) == 23
    assert tw.matmul(a, b.to_numpy()).tolist() == [32]
    assert tw.matmul(a, xr.DataArray(b)).tolist() == [23]
    dd = pytest.importorskip("dask.dataframe")
    assert tw.matmul(dd.from_pandas(a), b).tolist() == [23]


def test_packing_and_sgemm_keep_the_labels(rng):
    a = pd.DataFrame(rng.random((3, 4), np.float32), list("rst"), list("abcd"))
    b = pd.DataFrame(rng.random((4, 3), np.float32), list("cadb"), list("xyz"))
    bias = pd.Series({"y": 1.0, "z": 2.0, "x": 3.0})
    result = tw.matmul(a, b, bias=bias)
    np.testing.assert_allclose(result, a @ b + bias, 1e-6)
    assert_same_bits(tw.matmul(a, pickle.loads(pickle.dumps(tw.pack(b))), bias=bias), result)
    c = (a @ b).iloc[[1, 2, 0], [2, 0, 1]]
    for operands, flags in [((a, b), (0, 0)), ((a.T, b), (1, 0)), ((a, b.T), (0, 1))]:
        np.testing.assert_allclose(tw.sgemm(1, *operands, 2, c, *flags), 3 * a @ b, 1e-6)


def test_stacks_are_aligned_by_label(rng):
    a = xr.DataArray(rng.random((3, 1, 2)), {"s": [0, 1, 2], "k": [5, 6]}, ("s", "i", "k"))
    b = xr.DataArray(rng.random((3, 2, 4)), {"s": [1, 2, 0], "k": [6, 5]}, ("s", "k", "j"))
    np.testing.assert_allclose(tw.matmul(a, b), xr.dot(a, b, dim="k").sel(s=a.s))


@pytest.mark.parametrize(
    "labels", [["x", "z"], [0, 1], ["x", "x"], pd.MultiIndex.from_tuples([("x", 1), ("y", 1)])]
)
def test_other_labels_stay_positional_with_a_warning(labels):
    a, b = pd.DataFrame({"x": [1.0], "y": [10.0]}), pd.Series([2.0, 3.0], labels)
    with pytest.warns(UserWarning, match="a and b have different labels") as caught:
        assert tw.matmul(a, b).tolist() == tw.sgemm(1, a, b.to_frame())[0].tolist() == [32]
    assert [warning.filename for warning in caught] == [__file__] * 2


def test_dimensions_of_different_names_warn():
    a = xr.DataArray(VALUES, dims=("k", "i"))
    with pytest.warns(UserWarning, match="different labels"):
        assert_array_equal(tw.matmul(a, a), VALUES @ VALUES)


def test_sparse_and_nullable_operands_are_told_the_way_out():
    sparse = pytest.importorskip("scipy.sparse")
    for matrix in (sparse.csr_matrix(VALUES), sparse.coo_array(VALUES)):
        for call in (tw.acosh, tw.pack, lambda b: tw.matmul(VALUES, b)):
            with pytest.raises(TypeError, match=r"dense, got a sparse c.._.*\.toarray\(\)"):
                call(matrix)
    frame = pd.DataFrame(VALUES, dtype="Float64")
    with pytest.raises(TypeError, match=r"DataFrame with nullable.*a\.astype\(float\)"):
        tw.matmul(frame, VALUES)
    assert_array_equal(tw.matmul(frame.astype(float), VALUES), VALUES @ VALUES)


def test_polars():
    pl = pytest.importorskip("polars")
    values = np.array([2, np.nan, 3], np.float32)
    assert_same_bits(tw.acosh(pl.Series(values)), tw.acosh(values))
    assert tw.allclose(pl.Series([1, 2]), pd.Series([1.0, 2.0]))
    assert tw.matmul(pl.DataFrame(VALUES), pl.Series([1.0, 1.0])).tolist() == [5, 12]
    for call in (tw.acosh, lambda x: tw.allclose(x, x), lambda x: tw.matmul(x, x)):
        with pytest.raises(TypeError, match="Series that holds more, such as missing values"):
            call(pl.Series([2.0, None]))


class Scaled(np.lib.mixins.NDArrayOperatorsMixin):
    """An array of a library that tilewise has never heard of."""

    def __init__(self, stored, scale):
        self.stored, self.scale = stored, scale

    def __array__(self, dtype=None, copy=None):
        return self.stored

    def __array_ufunc__(self, ufunc, method, *inputs):
        values = [x.stored * x.scale if isinstance(x, Scaled) else x for x in inputs]
        return Scaled(getattr(ufunc, method)(*values), True)


def test_an_unknown_library_is_asked_through_numpys_protocol():
    result = tw.acosh(Scaled(VALUES, 10))
    assert type(result) is Scaled
    assert_same_bits(result, tw.acosh(10 * VALUES))
    assert_array_equal(tw.matmul(Scaled(VALUES, 1), VALUES), VALUES @ VALUES)
    with pytest.raises(TypeError, match="a must be plain numbers, got a Scaled"):
        tw.matmul(Scaled(VALUES, 10), VALUES)


def test_the_operator_multiplies_by_a_packed_matrix():
    packed, expected = tw.pack(VALUES), VALUES @ VALUES
    for a in (VALUES, VALUES.tolist(), np.ma.array(VALUES)):
        assert_same_bits(a @ packed, expected)
    for call in (lambda: tw.matmul(packed, VALUES), lambda: pd.DataFrame(VALUES) @ packed):
        with pytest.raises(TypeError, match="PackedMatrix can only stand for b"):
            call()
