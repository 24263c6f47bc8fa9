"""The model's own objects and arguments run, and are left as they were."""

import dataclasses
import functools
import random
import types
import weakref
from collections import deque

import numpy
import pytest
import torch
from torch import nn

import popgen
from tests.trace.checking import ROWS, rows


class Holder(nn.Module):
    def __init__(self, body, **attributes):
        super().__init__()
        self.body, self.layer = body, nn.Linear(3, 3)
        vars(self).update(attributes)

    def forward(self, x):
        return self.body(self, x)


def follows(model, make):
    result, args = popgen.export(model, make(), verify=True), make()
    torch.testing.assert_close(result(*args), model(*args))
    return result


FINDING = {
    "set": (lambda m: {m.layer}, lambda m, found: m.layer in found),
    "key": (lambda m: {m.layer.weight: 1}, lambda m, found: m.layer.weight in found),
    "deque": (lambda m: deque([m.layer]), lambda m, found: found[0] is m.layer),
    "weak reference": (lambda m: weakref.ref(m), lambda m, found: found() is m),
    "address": (lambda m: id(m.layer), lambda m, found: id(m.layer) == found),
    "attribute": (lambda m: setattr(m.layer.bias, "gain", 2), lambda m, found: hasattr(m.layer.bias, "gain")),
}


@pytest.mark.parametrize(("keep", "find"), FINDING.values(), ids=FINDING)
def test_layers_and_parameters_keep_their_identity(keep, find):
    model = Holder(lambda m, x: m.layer(x) if find(m, m.found) else -x)
    vars(model)["found"] = keep(model)
    torch.testing.assert_close(popgen.export(model, rows(2))(torch.ones(2, 3)), model.layer(torch.ones(2, 3)))


@dataclasses.dataclass
class Derived:
    x: torch.Tensor

    def __post_init__(self):
        self.y = self.x.exp()

    @functools.cached_property
    def z(self):
        return self.x * 2


class Slotted:
    __slots__ = ("y", "x")  # noqa: RUF023

    def __init__(self, x):
        self.x, self.y = x, x + 1


class Both(dict):
    def __init__(self, x):
        super().__init__(x=x, y=x + 1)
        self.__dict__ = self


def cached(x):
    made = Derived(x)
    made.y = made.z
    return made


@pytest.mark.parametrize("make", [Derived, cached, Slotted, Both])
def test_every_tensor_that_an_argument_holds_is_an_input(make):
    follows(lambda batch: batch.x * batch.y + getattr(batch, "z", 0), lambda: (make(*rows(2)),))


def test_read_only_mapping_is_followed():
    follows(lambda batch: batch["x"] * 2, lambda: (types.MappingProxyType({"x": torch.randn(3)}),))


def test_argument_is_the_users_own_object_and_gets_its_tensors_back():
    batch = Derived(*rows(2))
    before = dict(vars(batch))
    result = popgen.export(lambda given: given.z if given is batch else -given.x, (batch,), verify=True)
    assert vars(batch).keys() == before.keys() and all(vars(batch)[name] is x for name, x in before.items())
    torch.testing.assert_close(result(batch), batch.x * 2)


def test_tensor_in_a_set_is_refused():
    with pytest.raises(popgen.PopgenError, match="has a tensor as a key"):
        popgen.export(lambda tensors: sum(tensors), ({torch.ones(2)},))


def test_tensor_given_twice_is_two_inputs_unless_it_is_written():
    (x,) = rows(2)
    assert popgen.export(torch.sub, (x, x))(x + 1, x).allclose(torch.ones(2, 3))
    with pytest.raises(popgen.PopgenError, match="shares memory with `b`"):
        popgen.export(lambda a, b: a.add_(1) + b, (x, x[:1]))


def test_verify_leaves_written_inputs_and_buffers_as_they_were():
    norm, (x,) = nn.BatchNorm1d(3), rows(4)
    before = x.clone()
    popgen.export(lambda x: norm(x.mul_(2)), (x,), dynamic_shapes=ROWS, verify=True)
    assert x.equal(before) and not norm.running_mean.any() and norm.num_batches_tracked == 0


GENERATOR = numpy.random.default_rng(0)


@pytest.mark.parametrize(
    "draw",
    [
        random.random,
        lambda: numpy.random.rand(),
        lambda: GENERATOR.random(),
        lambda: numpy.random.default_rng().random(),
    ],
)
def test_number_from_another_generator_gets_a_warning(draw):
    with pytest.warns(UserWarning, match="draws numbers from.*random"):
        popgen.export(lambda x: x * float(draw()), tuple(rows(2)))


@pytest.mark.filterwarnings("error")
def test_generator_that_is_seeded_in_the_call_gets_none():
    follows(lambda x: x * random.Random(1).random() * numpy.random.default_rng(1).random(), lambda: tuple(rows(2)))


def test_layer_that_the_first_call_makes_and_keeps_is_refused():
    def body(model, x):
        if not hasattr(model, "late"):
            model.late = nn.Linear(3, 2)
        return model.late(x)

    model = Holder(body)
    with pytest.raises(popgen.PopgenError, match=r"(?s)test_objects.py.*Run the model once"):
        popgen.export(model, tuple(rows(2)))
    assert not hasattr(model, "late")


CALLS = 0


def test_a_trace_that_starts_again_sees_the_globals_as_they_were():
    def model(x):
        global CALLS
        CALLS += 1
        return x * CALLS * len(x)

    first = CALLS + 1
    assert popgen.export(model, tuple(rows(2)), dynamic_shapes=ROWS)(torch.ones(1, 3))[0, 0] == first


def test_iterator_that_cannot_be_wound_back_is_refused():
    gains = iter([1, 2, 3])
    with pytest.raises(popgen.PopgenError, match="iterator that was made before the export"):
        popgen.export(lambda x: x * next(gains) * len(x), tuple(rows(2)), dynamic_shapes=ROWS)


@pytest.mark.crashes
@pytest.mark.parametrize("part", ["calls.lower", "preconditions.demand"])
def test_crash_is_no_refusal_even_where_the_model_catches_it(monkeypatch, part):
    def model(x):
        try:
            return x + 1
        except Exception:
            return x

    monkeypatch.setattr(f"popgen.trace.dispatch.{part}", None)
    with pytest.raises(popgen.InternalError, match="Please report") as caught:
        popgen.export(model, tuple(rows(2)))
    assert isinstance(caught.value.__cause__, TypeError)
