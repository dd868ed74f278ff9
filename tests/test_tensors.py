"""The plain functions read tensors without harming them or losing a derivative."""

import numpy as np
import pytest

import tilewise as tw

torch = pytest.importorskip("torch")
forward_ad = torch.autograd.forward_ad

BOXES = [[[0.0, 0.0, 1.0, 1.0]]]
CALLS = {
    "acosh": tw.acosh,
    "isclose": lambda x: tw.isclose(x, 2),
    "allclose": lambda x: torch.tensor(tw.allclose(x, x)),
    "matmul": lambda x: tw.matmul(x, x, bias=x[0]),
    "pack": lambda x: x @ tw.pack(x),
    "sgemm": lambda x: tw.sgemm(2, x, x),
    "border_align": lambda x: tw.border_align(x.reshape(1, 4, 2, 2), BOXES, 2),
    "border_samples": lambda x: tw.border_samples(x.reshape(1, 4, 2, 2), BOXES, 2),
    "roi_align": lambda x: tw.roi_align(x.reshape(1, 4, 2, 2), [[0, 0, 0, 1, 1]], 2),
    "border_align_backward": lambda x: tw.border_align_backward(
        x[0].reshape(1, 1, 1, 4), BOXES, [[[[0, 1, 2, 0]]]], (1, 4, 2, 2), 2
    ),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def matrix(dtype=torch.float32):
    return torch.arange(1, 17, dtype=dtype).reshape(4, 4).clone()


@each_call
def test_a_tangent_is_refused(call):
    with forward_ad.dual_level(), torch.no_grad():
        with pytest.raises(ValueError, match="forward-mode tangent"):
            call(forward_ad.make_dual(matrix(), matrix()))
        call(matrix())
    with pytest.raises(ValueError, match="forward-mode tangent"):
        torch.func.jvp(call, (matrix(),), (matrix(),))


@each_call
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_parameter_is_taken_when_no_gradient_is_recorded(call, mode):
    parameter = torch.nn.Parameter(matrix())
    with mode():
        assert torch.equal(call(parameter), call(matrix()))
    with pytest.raises(ValueError, match="needs a gradient"):
        call(parameter)


@each_call
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_tensor_can_still_grow(call, dtype):
    x, out = matrix(dtype), matrix(dtype)
    call(x)
    tw.acosh(x, out=out)
    assert x.resize_(1000).shape == out.resize_(1000).shape == (1000,)


@pytest.mark.stress
def test_torch_compile_breaks_its_graph():
    def program(x):
        return [call(x + 1) for call in CALLS.values()]

    torch.compiler.reset()
    compiled, x = torch.compile(program, backend="eager"), matrix(torch.bfloat16)
    for _ in range(2):
        torch.testing.assert_close(compiled(x), program(x), rtol=0, atol=0)
    with torch.compiler.set_stance("fail_on_recompile"):
        compiled(x)


@pytest.mark.stress
@each_call
def test_torch_compile_of_each_function(call):
    def program(x):
        return call(x + 1).double() * 2

    torch.compiler.reset()
    compiled = torch.compile(program, backend="eager")
    for x in (matrix(torch.bfloat16), matrix(torch.bfloat16).T * 3, matrix()):
        assert torch.equal(compiled(x), program(x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tracing_warns_of_a_constant():
    with pytest.warns(torch.jit.TracerWarning, match="tilewise"):
        torch.jit.trace(lambda x: x + tw.acosh(x), matrix(), check_trace=False)


def test_a_dry_run_or_a_refusal_leaves_the_version():
    x, out = matrix(), matrix()
    tw.show_plan(tw.acosh, x, out=out)
    tw.show_plan(tw.matmul, x, x, out=out)
    tw.show_plan(tw.sgemm, 1, x, x, 1, out, overwrite_c=True)
    tw.show_plan(
        tw.border_align, torch.ones(1, 16, 2, 2), [BOXES[0] * 1], 2, out=out[None, :, None]
    )
    for refused in (
        lambda: tw.acosh(x[0], out=out),
        lambda: tw.matmul(x, x, out=out, bias=[1.0]),
        lambda: tw.matmul(x, x, out=out, activation="none"),
        lambda: tw.sgemm([1, 2], x, x, c=out, overwrite_c=True),
        lambda: tw.sgemm(1, x, x, [1, 2], out, overwrite_c=True),
    ):
        with pytest.raises(ValueError, match="must"):
            refused()
    assert out._version == 0


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
)
def test_integers_of_any_layout(dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)
    tensor = torch.from_numpy(array)
    for index in (np.s_[1, :, 1::2], np.s_[1, 2, 3], np.s_[:, :0], np.s_[:, None, 1:]):
        assert tw.ndtr(tensor[index]).tolist() == tw.ndtr(array[index]).tolist()


@pytest.mark.filterwarnings("ignore")
def test_tensors_without_plain_values_are_refused():
    freed = matrix()
    part = freed[1:]
    freed.untyped_storage().resize_(0)
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(2)
    for tensor in (
        freed,
        part,
        fake,
        matrix().to_sparse(),
        matrix().to(torch.float8_e5m2),
        torch.masked.masked_tensor(matrix(), matrix() > 2),
        torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]),
        torch.quantize_per_tensor(matrix(), 0.5, 0, torch.qint8),
    ):
        with pytest.raises(TypeError, match=r"x must be a (dense|plain) tensor"):
            tw.acosh(tensor)
