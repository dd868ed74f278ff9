"""Seeded random numbers are PyTorch's own to rounding, and the same on every CPU."""

import json
import sys

import pytest

from support import ROOT, run

torch = pytest.importorskip("torch", reason="needs PyTorch")
import tilewise.torch as twt
from switch import seeded

SPARE = slice(5024, 5032)  # the bytes of a generator's spare normal number
each_float = pytest.mark.parametrize("dtype", seeded.FLOATS, ids=str)


def with_state(name, dtype):
    results, state = seeded.drawn(name, dtype), torch.get_rng_state()
    state[SPARE] = 0
    return results, state, torch.randn(1, dtype=torch.float64)


@each_float
@pytest.mark.parametrize("name", seeded.DRAWS)
def test_the_stream_and_the_state_are_pytorchs(name, dtype):
    if torch.__version__ < "2.14" and (dtype.itemsize == 2 or name.startswith(("bern", "trunc"))):
        pytest.skip("the streams are those of PyTorch 2.14")
    expected, expected_state, expected_next = with_state(name, dtype)
    with twt.enabled():
        actual, state, following = with_state(name, dtype)
    # PyTorch's own sine is good only to an absolute error, which the radius then multiplies.
    eps = torch.finfo(dtype).eps
    tolerance = eps * {"orthogonal_": 30, "linspace": 2}.get(name, 1 if dtype.itemsize == 2 else 8)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, check_stride=True)
    assert torch.equal(state, expected_state)
    torch.testing.assert_close(following, expected_next, rtol=1e-15, atol=0)


def test_a_generator_of_ones_own_is_used_and_can_be_restored():
    def draws(generator):
        x = torch.empty(4, 5)
        fills = [x[0].normal_, x.normal_, x.exponential_, x.bernoulli_, x.half().uniform_]
        return torch.cat([fill(generator=generator).flatten().clone() for fill in fills])

    twt.enable()
    untouched, generator = torch.get_rng_state(), torch.Generator().manual_seed(3)
    first = draws(generator)  # this leaves a spare normal number
    copy = torch.Generator().set_state(generator.get_state())
    assert torch.equal(draws(copy), draws(generator))
    assert torch.equal(torch.get_rng_state(), untouched)
    torch.manual_seed(3)
    assert torch.equal(draws(None), first)


@each_float
def test_uniform_numbers_stay_below_their_end(dtype):
    twt.enable()
    high = 1 + 2 * torch.finfo(dtype).eps
    assert torch.empty(999, dtype=dtype).uniform_(1, high).unique().tolist() == [1, (1 + high) / 2]


BAD = [
    lambda: torch.empty(3).uniform_(2, 1),
    lambda: torch.empty(3).half().uniform_(0, 1e6),
    lambda: torch.empty(3).uniform_(-3e38, 3e38),
    lambda: torch.empty(3).long().uniform_(1, 2),
    lambda: torch.empty(1).expand(3).uniform_(1, 2),
    lambda: torch.empty(3).normal_(0, -1),
    lambda: torch.empty(3).normal_(0, torch.nan),
    lambda: torch.normal(torch.ones(3), -torch.ones(3)),
    lambda: torch.normal(torch.ones(3), torch.ones(4)),
    lambda: torch.normal(torch.ones(3), -1.0),
    lambda: torch.empty(3).exponential_(0),
    lambda: torch.empty(3).bernoulli_(1.5),
    lambda: torch.linspace(0, 1, -1),
    lambda: torch.linspace(0, 1e6, 5, dtype=torch.float16),
]


@pytest.mark.parametrize("call", BAD)
def test_bad_arguments_get_pytorchs_error_and_draw_nothing(call):
    with pytest.raises(RuntimeError) as theirs:
        call()
    state = torch.get_rng_state()
    with twt.enabled(), pytest.raises(RuntimeError) as ours:
        call()
    assert str(ours.value).partition("\n")[0] == str(theirs.value).partition("\n")[0]
    assert torch.equal(torch.get_rng_state(), state)


def test_audit_names_the_draws_for_a_batch_and_the_other_distributions():
    named = {name: twt.audit(seeded.drawn, name, torch.float32) for name in seeded.DRAWS}
    assert {name: found for name, found in named.items() if found} == {
        name: [f"aten::{name}"] for name in ("bernoulli_", "bernoulli", "normal", "multinomial")
    }
    x = torch.ones(3, 8)
    assert twt.audit(lambda: [make() for make in seeded.LAYERS]) == []
    assert twt.audit(x[:1].multinomial, 2) == twt.audit(torch.normal, 0.0, 1.0, (3,)) == []
    assert twt.audit(torch.nn.Dropout(), x) == ["aten::bernoulli_"]
    assert twt.audit(torch.randn_like, x) == ["aten::randn_like"]
    assert twt.audit(x.cauchy_) == ["aten::cauchy_"]
    assert twt.audit(torch.randn, 3, dtype=torch.complex64) == ["aten::normal_"]


@pytest.mark.stress
def test_the_instruction_set_and_the_threads_change_no_bit():
    torch.set_num_threads(3)
    with twt.enabled():
        expected = seeded.digests()
    best = torch.backends.cpu.get_cpu_capability()
    for capability in ["default", *["avx2"] * (best == "AVX512")]:
        command = sys.executable, "-m", "switch.seeded"
        printed = run(*command, cwd=ROOT / "tests", ATEN_CPU_CAPABILITY=capability)
        assert json.loads(printed) == expected


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("mode", ["reduced", "complete", "r"])
@pytest.mark.parametrize("shape", [(1, 1), (5, 1), (1, 5), (70, 40), (2, 33, 50), (2, 1, 9, 9)])
def test_qr_is_lapacks(shape, mode, dtype):
    a = torch.randn(shape, dtype=dtype)
    expected, tolerance = torch.linalg.qr(a, mode), 300 * torch.finfo(dtype).eps
    with twt.enabled():
        actual = torch.linalg.qr(a, mode)
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)
    assert actual.Q.ndim == 1 or actual.Q.mT.is_contiguous()


@pytest.mark.parametrize("scale", [1, 1e-30, 1e30])
def test_qr_of_awkward_matrices(scale):
    columns = torch.randn(40, 3)
    stack = [torch.zeros(40, 40), torch.ones(40, 40), -torch.eye(40), columns @ columns.T]
    a = torch.stack(stack) * scale
    with twt.enabled():
        q, r = torch.linalg.qr(a)
        assert torch.equal(torch.linalg.qr(a[3]).Q, q[3])
    q, r = q.double(), r.double()
    assert (q.mT @ q - torch.eye(40)).abs().max() < 1e-5
    assert (q @ r - a).abs().max() < 1e-5 * a.abs().max()
    assert torch.equal(r, r.triu())
