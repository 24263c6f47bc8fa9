"""Each attribute of a tensor is computed or refused, on stand-ins and on the model's real weights alike."""

import contextlib
import copy
import itertools
import pickle
from unittest import mock

import numpy
import pytest
import torch
from torch import nn
from torch.utils import swap_tensors

import popgen
from popgen.pytorch import tensor_names
from popgen.trace.errors import TraceError
from popgen.trace.tracer import thread
from tests.trace.checking import agrees, rows

ROWS = ({0: "rows"},)


class Model(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.linear, self.function = nn.Linear(3, 3), function
        self.register_buffer("count", torch.ones(3))

    def forward(self, x):
        return self.function(self, x)


def test_every_attribute_has_a_fate():
    assert tensor_names.undecided() == []


@pytest.mark.parametrize("name", ["itemsize", "element_size", "__reversed__"])
@pytest.mark.parametrize("of", [lambda m, x: x, lambda m, x: m.count])
def test_an_undecided_attribute_is_refused(monkeypatch, name, of):
    monkeypatch.setattr(tensor_names, "_DECIDED", tensor_names._DECIDED - {name})
    monkeypatch.setattr(tensor_names, "IS_KNOWN_RELEASE", False)
    assert tensor_names.undecided() == [name]
    with pytest.raises(TraceError, match=f"does not know what `Tensor.{name}`"):
        popgen.export(Model(lambda m, x: getattr(of(m, x), name)()), (torch.ones(2, 3),))
    assert torch.ones(1).itemsize == 4


def test_a_method_that_the_user_has_added_is_traced(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "doubled", lambda x: x * 2, raising=False)
    agrees(lambda x: x.doubled(), *rows(2))


def as_number(value):
    """Any answer, as something that a graph can return."""
    return value if isinstance(value, torch.Tensor | int | float) else torch.tensor([*repr(value).encode()])


QUESTIONS = [
    *(lambda t, name=name: getattr(t, name) for name in "itemsize nbytes ndim dtype layout device name".split()),
    *(
        lambda t, name=name: getattr(t, name)()
        for name in """element_size is_shared is_pinned is_conj is_neg is_signed is_complex is_distributed type
        ndimension dim_order __reversed__""".split()
    ),
    lambda t: t.__class__.__name__,
    lambda t: [hasattr(t, name) for name in ("place", "sizes", "tracer", "twins", "likeness", "link", "names")],
    lambda t: sorted(vars(t)),
    lambda t: 1.0 in t,
    lambda t: [torch.Tensor.stride(t), torch.Tensor.is_contiguous(t), torch.is_conj(t), torch.numel(t)],
    lambda t: t.type("torch.DoubleTensor"),
    lambda t: t.new(2).zero_(),
    lambda t: copy.copy(t) * 2,
    lambda t: copy.deepcopy(t) * 2,
]


@pytest.mark.parametrize(
    "of", [lambda m, x: x, lambda m, x: x.T * 2, lambda m, x: m.linear.weight, lambda m, x: m.count]
)
def test_questions_get_the_eager_answers(of):
    model = Model(lambda m, x: [as_number(question(of(m, x))) for question in QUESTIONS])
    agrees(model, *rows(4), torch.ones(4, 3), *rows(4))


def test_questions_about_real_tensors_get_the_eager_answers():
    def ask(m, x):
        t = m.count
        answers = [t._version, t._base, t._is_view(), t.is_inference(), complex(t[0]), f"{t}", numpy.asarray(t).sum()]
        return x, [as_number(repr(one)) for one in (*answers, t.is_shared(), x.is_shared(), (x + 1).is_shared())]

    model, x = Model(ask).share_memory(), torch.ones(2, 3).share_memory_()
    torch.testing.assert_close(popgen.export(model, (x,))(x), model(x))


def test_the_order_of_dynamic_axes_is_known_only_in_rows():
    agrees(lambda x: x * x.dim_order()[1], *rows(3, 1), dynamic_shapes=ROWS)
    with pytest.raises(TraceError, match="pins the dynamic size"):
        popgen.export(lambda x: x * x.T.dim_order()[1], (torch.ones(2, 3),), dynamic_shapes=ROWS)


def test_a_method_with_a_kernel_reaches_the_tracer():
    """PyTorch answers some of these in C++, from the stand-in's own metadata. Those need a fate of their own."""
    silent = set()

    class Reached(Exception):
        pass

    def call(*args):
        raise Reached

    def model(x):
        with mock.patch.object(thread.tracer, "call", call):
            for name, args in itertools.product(set(dir(torch.Tensor)) - tensor_names._DECIDED, [(), (x,), (0,)]):
                with contextlib.suppress(Exception):
                    if not name.startswith(("__", "to_sparse")) and name not in (
                        "requires_grad_",
                        "retain_grad",
                        "detach_",
                    ):
                        getattr(x, name)(*args)
                        silent.add(name)
        return x + 1

    popgen.export(model, (torch.ones(2, 3),))
    # The first two return the tensor itself here. The others are the same for every tensor of a graph.
    assert silent <= {"conj", "to", "get_device", "_is_zerotensor"}


def state(model):
    def of(t):
        flags = t.requires_grad, t.grad, t.is_shared(), t._backward_hooks, t.grad_dtype
        return id(t), type(t), t.tolist(), t.dtype, t.data_ptr(), t._version, flags, dict(vars(t))

    return [of(tensor) for tensor in (*model.parameters(), *model.buffers())]


REFUSED = [
    lambda t: t.untyped_storage().fill_(0),
    lambda t: t.storage(),
    lambda t: t.storage_type(),
    lambda t: t.data_ptr(),
    lambda t: t.const_data_ptr(),
    lambda t: t.share_memory_(),
    lambda t: t.is_set_to(t),
    lambda t: t.apply_(abs),
    lambda t: t.map_(t, max),
    lambda t: t.map2_(t, t, max),
    lambda t: pickle.dumps(t),
    lambda t: torch.from_dlpack(t),
    lambda t: swap_tensors(t, torch.zeros(3)),
    lambda t: setattr(t, "grad_dtype", torch.float64),
    lambda t: t.add_(1)._version,
    lambda t: t[1:]._base,
    lambda t: torch.is_inference(t + 1),
    lambda t: torch.is_conj(torch.complex(t, t).conj()),
    lambda t: torch.Tensor.data_ptr(t),
    lambda t: (t + 1).is_inference(),
    lambda t: torch.complex(t, t).conj().is_conj(),
    lambda t: torch.complex(t, t).conj().imag.is_neg(),
]


@pytest.mark.parametrize("action", REFUSED)
@pytest.mark.parametrize("of", [lambda m, x: x, lambda m, x: m.count])
@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_a_refusal_names_the_line_and_leaves_the_model_alone(action, of):
    def forward(m, x):
        try:
            action(of(m, x))
        except Exception:
            return x
        return -x

    model = Model(forward)
    before = state(model)
    with pytest.raises(TraceError, match=r"(?s)test_tensor_fates.py:\d+.*fix-an-export.md#(?!the-model-raises)"):
        popgen.export(model, (torch.ones(3),))
    assert state(model) == before


CHANGES = [
    lambda m: m.linear.weight.requires_grad_(False),
    lambda m: m.requires_grad_(False),
    lambda m: m.linear.weight.register_hook(abs),
    lambda m: setattr(m.linear.bias, "grad", torch.ones(3)),
    lambda m: setattr(m.linear.bias, "note", 1),
    lambda m: setattr(m.linear.bias, "__class__", type("Marked", (nn.Parameter,), {})),
    lambda m: m.double(),
    lambda m: m.half().float(),
    lambda m: m.to("cpu", torch.float32),
    lambda m: m.load_state_dict({name: value * 2 for name, value in m.state_dict().items()}),
    lambda m: m.load_state_dict({name: value * 2 for name, value in m.state_dict().items()}, assign=True),
    lambda m: m.linear.weight.data.copy_(torch.eye(3)),
    lambda m: m.linear.bias.set_(torch.arange(3.0)),
    lambda m: setattr(m.linear.bias, "data", torch.arange(3.0)),
    lambda m: nn.init.constant_(m.linear.weight, 2),
    lambda m: m.count.resize_(1),
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_weights_is_followed_and_undone(change):
    def forward(m, x):
        change(m)
        return m.linear(x.to(m.linear.weight.dtype)) + m.count, m.linear.weight.element_size()

    model = Model(forward)
    before = state(model)
    agrees(model, *rows(2))
    assert state(model) == before


def test_attributes_of_the_model_do_not_meet_the_tracers():
    def model(x):
        y = x * x.sizes
        y.place, y.tracer, y.twins, y.likeness, y.sizes = 1, 2, 3, 4, 5
        found = getattr(x, "place", 7) + int(x.shape[0]) + getattr(y, "sizes", 0)
        del y.sizes
        return y.t_() + y.place + y.tracer * y.twins - y.likeness + found + hasattr(y, "sizes")

    x = torch.randn(2, 3)
    x.sizes = 6
    agrees(model, x, dynamic_shapes=ROWS)


def test_deep_copies_of_views_share_memory_or_are_refused():
    def reads(x):
        a, b = copy.deepcopy([x[1:], x[:, 1]])
        x.add_(1)
        return a, b

    def writes(x):
        a, b = copy.deepcopy([x, x[0]])
        a.add_(1)
        return b

    agrees(reads, *rows(3, 5), dynamic_shapes=ROWS)
    with pytest.raises(TraceError, match="deep copy that shares"):
        popgen.export(writes, (torch.ones(2, 3),))
    with pytest.raises(TraceError, match="strides"):
        popgen.export(lambda x: x * copy.deepcopy(x[:, :2]).stride(0), (torch.ones(2, 3),))


class Doubling(torch.Tensor):
    sizes = 3

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        return result * 2 if func in (torch.sin, nn.functional.linear) else result


class Made(Doubling):
    def __new__(cls, data):
        return torch.Tensor._make_subclass(cls, data)


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: torch.sin(x.as_subclass(Doubling)[1:] + 1),
        lambda m, x: x + torch.sin(m.count.as_subclass(Doubling)) * x.as_subclass(Doubling).sizes,
        lambda m, x: torch.sin(Made(x)) + torch.sin(Made(m.count)),
        lambda m, x: torch.sin(copy.deepcopy(x.as_subclass(Doubling).as_subclass(torch.Tensor))),
    ],
)
def test_a_subclass_made_in_forward_keeps_its_handler(function):
    agrees(Model(lambda m, x: function(m, x).as_subclass(torch.Tensor)), *rows(3, 5), dynamic_shapes=ROWS)


def test_a_subclass_keeps_its_handler_as_an_input_and_as_a_parameter():
    model = Model(lambda m, x: (m.linear(x) + torch.sin(x) * x.shape[0] + m.linear.weight[0]).as_subclass(torch.Tensor))
    model.linear.weight = nn.Parameter(torch.randn(3, 3).as_subclass(Doubling))
    example, other = (x.as_subclass(Doubling) for x in rows(2, 4))
    result = popgen.export(model, (example,), dynamic_shapes=ROWS)
    torch.testing.assert_close(result(other.as_subclass(torch.Tensor)), model(other))


def test_weights_on_the_meta_device_give_the_same_graph():
    def forward(m, x):
        weight = m.linear.weight
        return m.linear(x.to(weight.device)) + weight.new_ones(3) * weight.is_meta + torch.ones_like(m.count)

    with torch.device("meta"):
        empty = Model(forward)
    graphs = [popgen.export(model, (torch.ones(2, 3),)).program.graph for model in (empty, Model(forward))]
    assert [node.op for node in graphs[0].walk()] == [node.op for node in graphs[1].walk()]
    assert all(parameter.is_meta for parameter in empty.parameters())
