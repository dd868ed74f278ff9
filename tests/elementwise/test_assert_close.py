"""assert_close on nested structures, and both it and compare on other libraries' arrays."""

import re

import numpy as np
import pytest

import tilewise as tw


def failure(actual, expected, **options):
    with pytest.raises(AssertionError) as caught:
        tw.assert_close(actual, expected, **options)
    return str(caught.value)


def paths(message):
    return re.findall(r"^  actual(\S*):", message, re.MULTILINE)


def test_each_failing_path_is_reported_worst_first():
    ones = np.ones(3)
    actual = {"same": ones, "near": ones + 0.01, "nest": [ones, (ones + 5, ones * np.nan)], 7: ones}
    expected = {"same": ones, "near": ones, "nest": (ones, [ones, ones]), 7: ones[None]}
    message = failure(actual, expected)
    assert paths(message) == ["[7]", "['nest'][1][1]", "['nest'][1][0]", "['near']"]
    assert "has shape (3,), expected (1, 3)" in message
    assert all(line in message for line in str(tw.compare(ones + 5, ones)).splitlines())
    assert "the first is 6.0, expected 1.0 (rtol=1e-07, atol=1e-07)" in message
    assert tw.assert_close(actual, actual, equal_nan=True) is None


@pytest.mark.parametrize(
    ("actual", "expected", "text"),
    [
        ({"a": 1}, {}, "actual['a']: not expected"),
        ({}, {"a": 1}, "actual['a']: missing"),
        ([1, 2], [1], "has length 2, expected 1"),
        ({"a": 1}, [1], "is {'a': 1}, expected [1]"),
        ([None], [0], "actual[0]: is None, expected 0"),
        ("adam", "sgd", "is 'adam', expected 'sgd'"),
        (np.ones(2), None, "expected None"),
        (np.ones(2), 1.0, "has shape (2,), expected ()"),
        (10**18, 10**18 + 1, "1 of 1 elements"),
        (np.array([1j]), [1.001j], "1 of 1 elements"),
        (np.nan, np.nan, "with NaN: 1"),
    ],
)
def test_what_differs_is_named(actual, expected, text):
    assert text in failure(actual, expected)


def test_what_cannot_be_compared_is_a_type_error():
    with pytest.raises(TypeError, match=r"at actual\['a'\]: expected must hold"):
        tw.assert_close({"a": 1}, {"a": object()})


def test_a_tolerance_replaces_its_own_default():
    tw.assert_close(np.float32(1), 1.5, atol=0.5)
    tw.assert_close(np.float32(0), 1e-6, rtol=0)
    assert "rtol=0, atol=1e-05" in failure(np.float32(0), 1e-4, rtol=0)


DTYPES = ["bfloat16", "float16", "float32", "float64", "complex64", "complex128", "int32"]


@pytest.mark.parametrize("name", DTYPES)
@pytest.mark.parametrize("wide", ["float64", "complex128"])
def test_default_tolerances_are_torchs(torch, name, wide):
    def passes(check, *pair, **options):
        try:
            check(*pair, **options)
        except AssertionError:
            return False
        return True

    verdicts = set()
    for value in (0, 1000):
        narrow = torch.tensor(value, dtype=getattr(torch, name))
        for error in np.geomspace(1e-8, 100, 60):
            other = torch.tensor(value + error, dtype=getattr(torch, wide))
            for pair in ((narrow, other), (other, narrow)):
                verdict = passes(torch.testing.assert_close, *pair, check_dtype=False)
                assert passes(tw.assert_close, *pair) == verdict
                verdicts.add(verdict)
    assert verdicts == {False, True}


def test_state_dicts_of_three_libraries(torch):
    jnp = pytest.importorskip("jax.numpy")
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    state = model.state_dict(keep_vars=True)
    arrays = {name: tensor.detach().numpy().copy() for name, tensor in state.items()}
    tw.assert_close(state, arrays)
    tw.assert_close({name: jnp.asarray(x, jnp.bfloat16) for name, x in arrays.items()}, state)
    optimiser = torch.optim.Adam(model.parameters())
    tw.assert_close(optimiser.state_dict(), optimiser.state_dict())
    arrays["0.weight"][2, 1] += 1
    assert paths(failure(state, arrays)) == ["['0.weight']"]
    assert tw.compare(model[0].weight, arrays["0.weight"]).first_mismatch == (2, 1)


def test_labels_are_aligned():
    pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")
    frame = pd.DataFrame({"x": [1.0, 2, 3], "y": [10.0, 20, 30]})
    tw.assert_close(frame, frame.iloc[::-1, ::-1])
    assert tw.compare(frame, frame + 2, atol=frame.std()[::-1]).mismatches == 3
    assert "same labels" in failure(frame, frame.rename(columns={"y": "z"}))
    for other in (frame.set_axis([5, 6, 7]), frame[:1]):
        with pytest.raises(ValueError, match="expected must have the same labels as actual"):
            tw.compare(frame, other)
    array = xr.DataArray([[1.0, 2], [3, 4]], {"i": [5, 6]}, ("i", "j"))
    tw.assert_close(xr.Dataset({"u": array}), {"u": array[::-1].T})
    found = tw.compare(array, array.isel(j=0, drop=True))
    assert (found.mismatches, found.first_mismatch, found.max_abs) == (2, (0, 1), 1)


@pytest.mark.parametrize("check", [tw.compare, tw.assert_close])
def test_units_and_masks_are_not_dropped(check):
    u = pytest.importorskip("astropy.units")
    assert check([2.0] * u.km, [2.0] * u.km) in (None, tw.compare([2.0], [2.0]))
    with pytest.raises(TypeError, match="expected must have the unit km"):
        check([2.0] * u.km, [2.0] * u.m)
    with pytest.raises(TypeError, match="masked"):
        check(np.ma.masked_equal([1, 2], 2), np.array([1, 2]))


def test_the_maxima_are_those_of_the_mismatches():
    actual, expected = np.array([[1e-9, 1e9 + 9], [5, 7]]), np.array([[0, 1e9], [5, 8]])
    message = failure(actual, expected)
    assert "largest absolute difference: 1 at (1, 1)" in message
    assert "largest relative difference: 0.125 at (1, 1)" in message
    assert "largest difference in ULPs:  1.1259e+15 at (1, 1)" in message
    assert "largest" not in failure(np.array([1e-9, np.nan]), np.zeros(2))
    assert "largest relative difference: 0.125 at ()" in failure(7.0, 8.0)


def test_a_container_that_contains_itself():
    mapping, rows = {}, []
    mapping["self"] = mapping
    rows += [rows, rows]
    for value in (mapping, rows):
        with pytest.raises(ValueError, match="actual and expected must not contain themselves"):
            tw.assert_close(value, value)
    for function in (tw.assert_close, tw.compare, tw.allclose, tw.matmul):
        with pytest.raises(ValueError, match=r"(expected|b) must not contain itself"):
            function(np.ones(2), rows)
