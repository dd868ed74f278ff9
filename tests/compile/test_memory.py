"""Weights are never stale, buffers never escape, and what is kept is bounded."""

import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from torch import nn

import tilewise.torch as twt
from compile.harness import (
    CALLS,
    assert_same,
    check,
    compiled,
    counting_replays,
    programs,
    switched,
)
from tilewise.torch._compile import backend, workspaces
from tilewise.torch._compile import programs as program_module
from tilewise.torch._compile.backend import CALLS_BETWEEN_PACKINGS
from tilewise.torch._switch.packing import packed_for


def layers():
    return nn.Sequential(nn.Linear(300, 64), nn.SiLU(), nn.Linear(64, 8), nn.LayerNorm(8)).eval()


def rows(count=5):
    return torch.randn(count, 300)


def is_packed(weight):
    return packed_for(True, weight) is not weight


def step(model):
    model[0].weight.grad = torch.ones_like(model[0].weight)
    torch.optim.AdamW(model.parameters(), fused=True).step()


CHANGES = [
    lambda model: model[0].weight.mul_(2),
    lambda model: model[0].weight.data[3].fill_(1),
    lambda model: setattr(model[0].weight, "data", torch.randn(64, 300)),
    lambda model: setattr(model[2], "weight", nn.Parameter(torch.randn(8, 64))),
    lambda model: model[0].bias.data.add_(1),
    lambda model: model.load_state_dict(layers().state_dict()),
    lambda model: model.load_state_dict(layers().state_dict(), assign=True),
    step,
    lambda model: model[2].weight.detach().numpy().__imul__(-1),
]


def test_changed_weights_are_seen_and_packed_again():
    model, x = layers(), rows()
    fast = check(model, rows)
    for change in CHANGES:
        assert is_packed(model[0].weight)
        assert is_packed(model[2].weight)
        before = fast(x)
        change(model)
        expected = switched(copy.deepcopy(model), x)
        assert not torch.equal(before, expected)
        for _ in range(CALLS_BETWEEN_PACKINGS + CALLS):
            assert_same(fast(x), expected)


def test_a_weight_that_an_array_can_write_to_is_not_packed():
    model, x = layers(), rows()
    array = model[0].weight.detach().numpy()
    fast = check(model, rows)
    array *= 2
    assert_same(fast(x), switched(copy.deepcopy(model), x))


def test_a_weight_that_only_some_values_make_the_graph_write_to():
    def tied(table, words):
        return nn.functional.linear(table(words), table.weight)

    table = nn.Embedding(9, 300, max_norm=1.0)
    table.weight[0] = 0.01
    fast, twin = compiled(tied), copy.deepcopy(table)
    for words in torch.tensor([*[0] * CALLS, 1])[:, None]:
        assert_same(fast(table, words), switched(tied, twin, words))


def test_a_custom_operator_may_keep_its_operand():
    kept, inputs = [], [rows() for _ in range(CALLS)]

    @torch.library.custom_op("compile_test::keep", mutates_args=())
    def keep(x: torch.Tensor) -> torch.Tensor:
        kept.append(x)
        return x.clone()

    keep.register_fake(torch.empty_like)
    fast = compiled(lambda x: keep((x * 2)[1:]).erf())
    for x in inputs:
        fast(x)
    assert programs()
    assert_same(kept, [(x * 2)[1:] for x in inputs])


def test_a_weight_that_is_packed_during_a_recording(monkeypatch):
    model, x, record = layers(), rows(), backend.record

    def record_beside_packing(*args):
        twt.pack_weights(model)
        return record(*args)

    monkeypatch.setattr(backend, "record", record_beside_packing)
    fast = compiled(model, options={"pack_weights": False})
    fast(x), fast(x)
    for weight in model.parameters():
        weight.neg_()
    assert_same(fast(x), switched(copy.deepcopy(model), x))


def test_packing_can_be_declined():
    model = layers()
    check(model, rows, options={"pack_weights": False})
    assert not is_packed(model[0].weight)


def test_weights_mapped_from_a_checkpoint(tmp_path):
    model, x = layers(), rows()
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    model.load_state_dict(torch.load(tmp_path / "weights.pt", mmap=True), assign=True)
    fast = check(model, rows)
    model[0].weight.neg_()
    assert_same(fast(x), switched(copy.deepcopy(model), x))


def test_two_models_share_a_graph_and_are_freed():
    models, x = [layers(), layers()], rows()
    expected = [switched(model, x) for model in models]
    compiled(models[0])(x)
    with torch.compiler.set_stance("fail_on_recompile"):
        for _ in range(CALLS_BETWEEN_PACKINGS + CALLS):
            assert_same([compiled(model)(x) for model in models], expected)
    assert all(is_packed(model[0].weight) for model in models)
    kept = [weakref.ref(x.untyped_storage()) for model in models for x in model.parameters()]
    in_use = [weakref.ref(program) for program in programs()[-2:]]
    del models
    gc.collect()
    assert not any(each() for each in kept)
    assert not any(each() for each in in_use)


def test_quantized_weights():
    models, x = [layers(), layers()], rows()
    for each in models:
        twt.quantize_weights(each)
    model = models[1]
    with counting_replays() as replayed:
        fast = check(lambda x: model(x.to(model[0].weight.dtype)), rows)
    assert set(replayed) == {5}  # four native calls, and the result's allocation
    model.load_state_dict(models[0].state_dict())
    assert_same(fast(x), switched(models[0], x))
    model[0]._packed[:8] = 0
    with pytest.raises(ValueError, match="buffer must hold a matrix"):
        fast(x)
    kept = weakref.ref(model[0]._packed.untyped_storage())
    model = models = each = None
    gc.collect()
    assert kept() is None


def test_outputs_alias_as_in_eager_mode():
    def function(x):
        y = x.exp()
        return x, x[1:].T, y, y, y[2:, ::2], (x + 1).T, x.expand(2, -1, -1), x.new_empty(0)

    fast, x = check(function, rows), rows()
    same, view, y, twin, part, *_ = fast(x)
    assert same is x
    assert twin is y
    assert view.data_ptr() == x[1].data_ptr()
    assert part.data_ptr() == y[2].data_ptr()
    assert y.untyped_storage().nbytes() == y.nbytes


def test_inputs_are_written_as_in_eager_mode():
    def function(cache, place, x):
        cache.index_copy_(0, place, x.erf())
        cache[0].tanh_()
        place += 1
        return cache.sum(0)

    fast, xs = compiled(function), [rows(1) for _ in range(CALLS)]
    ours, theirs = ((torch.ones(CALLS + 2, 300)[2:], torch.tensor([0])) for _ in range(2))
    for x in xs:
        assert_same((fast(*ours, x), ours), (switched(function, *theirs, x), theirs))
    assert ours[0]._version == theirs[0]._version
    assert programs()


def test_inputs_that_overlap_in_changing_ways():
    def function(a, b):
        a.add_(1)
        return b[1:].erf()

    fast = compiled(function)
    for start in [0, 1, 2, None] * CALLS:
        ours = rows(8)
        theirs = ours.clone()
        a, b = ((x[1:4], x[:3].clone() if start is None else x[start:][:3]) for x in (ours, theirs))
        assert_same(fast(*a), switched(function, *b))
    assert programs()


def test_lengths_do_not_recompile_and_programs_are_bounded(monkeypatch):
    monkeypatch.setattr(workspaces, "MAX_PROGRAMS", 4)
    monkeypatch.setattr(backend, "MEETINGS_WHEN_FULL", 1)
    model = layers()
    fast = compiled(model)
    fast(rows(2)), fast(rows(3))
    with torch.compiler.set_stance("fail_on_recompile"):
        for count in [*range(4, 12), 9, 4]:  # the arena grows under the earlier programs
            for x in [rows(count) for _ in range(3)]:
                assert_same(fast(x), switched(model, x))
        assert len(programs()) == 4
        assert len({id(program.arena) for program in programs()}) == 1
        monkeypatch.setattr(program_module, "MAX_ARENA_BYTES", 10_000)
        kept, x = programs(), rows(100)
        for _ in range(CALLS):
            assert_same(fast(x), switched(model, x))
        assert programs() == kept
        monkeypatch.setattr(workspaces, "MAX_STEPS", 1)
        fast(rows(5)), fast(rows(5))
        assert len(programs()) == 1


def test_too_many_shapes_are_not_recorded_over_and_over(monkeypatch):
    monkeypatch.setattr(workspaces, "MAX_PROGRAMS", 2)
    fast = compiled(torch.erf, dynamic=True)
    with mock.patch.object(backend, "record", wraps=backend.record) as record:
        for count in [*range(2, 10)] * 8:
            fast(rows(count))
    assert record.call_count == 3


def test_an_error_leaves_the_program_whole():
    table = nn.Embedding(10, 300)
    fast = check(lambda ids: table(ids).erf(), lambda: torch.randint(10, [4]))
    with pytest.raises(IndexError):
        fast(torch.tensor([1, 2, 3, 10]))
    assert_same(fast(torch.arange(4)), switched(torch.erf, table.weight[:4]))


def test_threads_call_one_model_at_once():
    model, inputs = layers(), [rows(64) for _ in range(100)]
    expected = [switched(model, x) for x in inputs]
    with ThreadPoolExecutor(workspaces.MAX_WORKSPACES + 1) as pool:
        assert_same([*pool.map(torch.no_grad()(compiled(model)), inputs)], expected)
    assert programs()
