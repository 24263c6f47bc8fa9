"""Everyday `torch.nn` code exports, and the user's model is left as it was."""

import copy
import warnings
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, rnn
from torch.utils.checkpoint import checkpoint

import popgen
from tests.trace.checking import ROWS, agrees, rows


def test_tied_weights_are_stored_once_under_their_first_name():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False))
    model[1].weight = model[0].weight
    assert list(agrees(model, torch.tensor([[1, 4]])).program.weights) == ["0.weight"]


def test_nodes_record_module_operator_and_line():
    class Block(nn.Module):
        def forward(self, x):
            return x.tanh()

    program = popgen.export(nn.Sequential(nn.Identity(), nn.Sequential(Block())), rows(2)).program
    origin = program.origins[program.graph.nodes[0].origin]
    assert origin[:4] == ("aten::tanh.default", "1.0", __file__, Block.forward.__code__.co_firstlineno + 1)


def test_hooks_run():
    model = nn.Linear(3, 2)
    model.register_forward_pre_hook(lambda module, args: args[0] * 2)
    model.register_forward_hook(lambda module, args, out: out + module.bias)
    agrees(model, *rows(2, 4), dynamic_shapes=ROWS)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "wrap", [nn.utils.weight_norm, nn.utils.spectral_norm, parametrizations.weight_norm, parametrizations.spectral_norm]
)
def test_reparametrised_weights(wrap):
    model = wrap(nn.Linear(3, 4)).eval()
    popgen.export(model, rows(2), dynamic_shapes=ROWS, verify=True)
    assert type(model.weight) is torch.Tensor


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(3)
        self.register_buffer("total", torch.zeros(3))
        self.history, self.calls = [], 0

    def forward(self, x):
        self.calls += 1
        self.history.append(x)
        self.total = self.total + x.sum(0)
        return self.norm(x)


def test_written_buffers_become_outputs_and_the_model_keeps_its_own():
    model = Stateful()
    before = copy.deepcopy(model.state_dict())
    result = popgen.export(model, rows(4), dynamic_shapes=ROWS, verify=True)
    written = {"total", "norm.running_mean", "norm.running_var", "norm.num_batches_tracked"}
    assert set(result.output_names[1:]) == {f"{name}.updated" for name in written}
    assert (model.calls, model.history) == (0, [])
    torch.testing.assert_close(model.state_dict(), before)


def test_module_behind_a_closure_or_a_method_is_left_alone():
    model = Stateful()
    for function in (lambda x: model(x), model.forward):
        assert any(name.endswith("total.updated") for name in popgen.export(function, rows(4)).output_names)
    assert (model.calls, model.history, type(model.total)) == (0, [], torch.Tensor)


def test_empty_caches_of_the_model_and_of_the_caller_stay_empty():
    class Caching(nn.Module):
        def __init__(self):
            super().__init__()
            self.cache = SimpleNamespace(entries=[], last=None)

        def forward(self, x, cache):
            for one in (self.cache, cache):
                one.entries.append(x)
                one.last = x
            return torch.cat(self.cache.entries + cache.entries) * len(x), cache

    model, cache = Caching(), SimpleNamespace(entries=[], last=None)
    result = popgen.export(model, (torch.ones(2), cache), dynamic_shapes=({0: "n"}, None), verify=True)
    assert vars(model.cache) == vars(cache) == {"entries": [], "last": None}
    y, filled = result(torch.ones(3), cache)
    assert (y.tolist(), filled.last.tolist()) == ([3] * 6, [1] * 3)


def test_features_that_hooks_collect_come_from_the_trace_and_do_not_stay():
    outside = []

    class Collecting(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(3, 2)
            self.features = store = {}
            self.layer.register_forward_hook(lambda module, args, out: store.update(last=out) or outside.append(out))

        def forward(self, x):
            self.layer(x)
            return self.features["last"] * 2

    model, (first, second) = Collecting(), rows(2, 2)
    model(first)
    kept = model.features["last"]
    result = popgen.export(model, first)
    assert model.features["last"] is kept and len(outside) == 1
    torch.testing.assert_close(result(second), model(second))


SHARED = Stateful()


def test_module_in_a_global_is_left_alone():
    assert "Stateful.total.updated" in popgen.export(lambda x: SHARED(x), rows(4)).output_names
    assert (SHARED.calls, SHARED.history, type(SHARED.total)) == (0, [], torch.Tensor)


def test_weights_on_the_meta_device_become_inputs():
    with torch.device("meta"):
        model, x = nn.Linear(3, 2), torch.randn(4, 3)
    graph = popgen.export(model, x).model_proto.graph
    assert {one.name for one in graph.input} == {"input", "weight", "bias"}


def test_transformer_follows_all_its_sizes():
    model = nn.Transformer(8, 2, 1, 1, 16, batch_first=True).eval()
    sizes = ({0: "batch", 1: "source"}, {0: "batch", 1: "target"})
    inputs = [(torch.randn(b, s, 8), torch.randn(b, t, 8)) for b, s, t in ((2, 5, 3), (1, 2, 6))]
    agrees(model, *inputs, dynamic_shapes=sizes)


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_packed_sequences_take_their_lengths_from_the_run(layer):
    class Packed(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = layer(3, 4, batch_first=True, bidirectional=True)

        def forward(self, x, lengths):
            steps, state = self.layer(rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
            return rnn.pad_packed_sequence(steps, batch_first=True), state

    inputs = [(torch.randn(len(lengths), 6, 3), torch.tensor(lengths)) for lengths in ([3, 6], [2, 1, 5])]
    agrees(Packed(), *inputs, dynamic_shapes=({0: "batch"}, {0: "batch"}))


def test_autograd_function_and_checkpoint_are_traced_through():
    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * 2

    layer = torch.nn.Linear(3, 3).eval()

    def model(x):
        with torch.profiler.record_function("block"):
            return Doubled.apply(x) + Doubled.apply(layer.bias) + checkpoint(layer, x, use_reentrant=False)

    agrees(model, *rows(2, 3), dynamic_shapes=ROWS)


LAYER = torch.nn.Linear(3, 3).eval()


def test_functional_call_leaves_a_global_module_its_own_weight():
    weight = LAYER.weight
    agrees(lambda x: torch.func.functional_call(LAYER, {"weight": LAYER.weight * 2}, (x,)), *rows(2))
    assert LAYER.weight is weight


def test_draw_after_a_seed_gets_a_warning():
    def model(x):
        noise = torch.rand_like(x)
        torch.manual_seed(1)
        return noise + torch.randn_like(x)

    with pytest.warns(UserWarning, match=r"randn_like.*manual_seed"):
        popgen.export(model, tuple(rows(2)))
    with warnings.catch_warnings(action="error"):
        agrees(lambda x: torch.manual_seed(1) and x + 1, *rows(2))


def test_change_of_the_default_dtype_is_refused():
    def model(x):
        torch.set_default_dtype(torch.float64)
        try:
            return x.long() / 3
        finally:
            torch.set_default_dtype(torch.float32)

    with pytest.raises(popgen.PopgenError, match="default dtype"):
        popgen.export(model, tuple(rows(2)))


def test_vmap_is_traced_through():
    agrees(lambda x: torch.vmap(lambda row, at: row[at] * x[0])(x, x.argmax(1)), *rows(2, 2))


def test_autocast_is_traced_as_casts():
    def model(x):
        with torch.autocast("cpu", torch.float16):
            return x @ x.t()

    agrees(model, torch.ones(2, 3))


def test_own_generator_is_refused():
    with pytest.raises(popgen.PopgenError, match=r"torch\.Generator"):
        popgen.export(lambda x: x + torch.rand(3, generator=torch.Generator().manual_seed(1)), rows(2))


def test_lazy_module_must_run_first():
    with pytest.raises(popgen.PopgenError, match="Run the model once"):
        popgen.export(nn.LazyLinear(2), rows(2))
