"""What the native calls share: a plan that is kept, tensors read in place, and lazy imports."""

import numpy as np
import pytest

import tilewise as tw
from support import assert_same_bits, on_machine, run_python
from tilewise._native.elementwise import ElementwiseCall
from tilewise._native.gemm import ProductCall
from tilewise._plans import run
from tilewise._tiling.elementwise import plan_elementwise
from tilewise._tiling.gemm import plan_gemm


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("prepare", [np.asarray, lambda b: tw.pack(b)._panels])
@pytest.mark.parametrize(("stack", "m", "n", "k"), [((), 70, 3, 300), ((5,), 9, 40, 7)])
def test_a_product_runs_again_on_other_buffers(rng, order, prepare, stack, m, n, k):
    def operands():
        shapes = (*stack, m, k), (k, n), n
        return [rng.integers(-9, 9, shape).astype(np.float32, order=order) for shape in shapes]

    a, b, bias = operands()
    call = ProductCall(a, prepare(b), bias, "relu")
    with on_machine(3), tw.num_threads(3):
        first = run(plan_gemm, call)
    expected = np.maximum(a @ b + bias, 0)
    with on_machine(3) as asked:
        for _ in range(3):
            (a, b, bias), out = operands(), np.empty_like(first)
            assert call.run_again(out, a, prepare(b), bias) is out
            np.testing.assert_array_equal(out, np.maximum(a @ b + bias, 0))
    assert not asked.called
    np.testing.assert_array_equal(first, expected)


def test_functions_and_comparisons_run_again(rng):
    x, y = rng.random((2, 40, 50), np.float32)
    function, comparison = (
        ElementwiseCall("exp", (x,)),
        ElementwiseCall("allclose", (x, x[0], 0.0, 1.0)),
    )
    run(plan_elementwise, function)
    assert run(plan_elementwise, comparison)
    assert not comparison.run_again(None, y, y[0], 0.0, 0.1)
    expected = tw.exp(y)
    assert_same_bits(function.run_again(y, y), expected)


def test_a_call_does_not_run_again_on_what_its_plan_does_not_suit():
    a, out = np.ones((60, 60)), np.zeros((60, 60))
    call = ProductCall(a, a.T)
    with pytest.raises(TypeError, match="has run"):
        call.run_again(out, a, a.T)
    run(plan_gemm, call)
    read_only = out.view()
    read_only.flags.writeable = False
    for buffers, message in [
        ((out, a[:9], a.T), "shape and strides"),
        ((out, a, a), "shape and strides"),
        ((out, a.view(np.int64), a.T), "shape and strides"),
        ((out.T, a, a.T), "shape and strides"),
        ((out, a, a.copy().T), "must be one"),
        ((read_only, a, a.T), "writable"),
        ((out, out, out.T), "overlap"),
    ]:
        with pytest.raises(ValueError, match=message):
            call.run_again(*buffers)
    assert not out.any()
    assert (call.run_again(out, a, a.T) == 60).all()


def test_only_a_call_on_tensors_is_beside_pytorch(torch):
    from tilewise._operands.tensors import view

    x, tensor = np.ones((2, 2), np.float32), torch.ones(2, 2)
    assert ProductCall(x, view(tensor).T[::-1]).beside_pytorch
    assert not ProductCall(x, x.T).beside_pytorch


def test_ml_dtypes_is_imported_for_the_first_bfloat16():
    source = """
        import sys, numpy as np, tilewise as tw
        x = np.ones((2, 2), np.float16)
        tw.matmul(x, tw.pack(x)), tw.exp([1]), tw.isclose(x, 1j), tw.softmax(x), tw.compare(x, x)
        print("ml_dtypes" in sys.modules)
        import ml_dtypes
        print(tw.matmul(*[x.astype(ml_dtypes.bfloat16)] * 2).dtype)
    """
    assert run_python(source).split() == ["False", "bfloat16"]


@pytest.mark.usefixtures("torch")
@pytest.mark.stress
def test_a_bfloat16_tensor_needs_no_earlier_import():
    source = "import torch, tilewise as tw; print(tw.exp(torch.zeros(1, dtype=torch.bfloat16)))"
    assert run_python(source).strip() == "tensor([1.], dtype=torch.bfloat16)"


def test_show_plan_stops_only_the_call_that_it_was_asked_about(capsys):
    class Computed:
        def __array__(self, dtype=None, copy=None):
            return tw.exp(np.zeros((7, 7)))

    out = np.zeros((7, 7))
    tw.show_plan(tw.matmul, Computed(), out, out=out)
    assert "1 of 7 x 7 x 7" in capsys.readouterr().out
    assert not out.any()
    with pytest.raises(ValueError, match="shapes"):
        tw.show_plan(tw.matmul, out, out[:2])
    assert tw.matmul(Computed(), Computed()).min() == 7
