"""The Python values that a subgraph can hand on: tensors and numbers, and containers of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from types import BuiltinMethodType, MethodType
from typing import Any, NoReturn

import numpy
import torch

from popgen.ir.dtypes import DType
from popgen.ir.sizes import Size, Sym
from popgen.pytorch import private
from popgen.pytorch.dtypes import TORCH_TYPES
from popgen.trace.flow import blind_spots
from popgen.trace.flow.disguises import eager_type
from popgen.trace.flow.unjoined import GiveUp, Mismatch, Unjoined
from popgen.trace.model import objects
from popgen.trace.model.records import ABSENT
from popgen.trace.places import Lost, Memory, Place
from popgen.trace.sizes import arrays
from popgen.trace.sizes.int_or_tensor import IntOrTensor
from popgen.trace.sizes.numbers import is_dynamic, number, shape
from popgen.trace.sizes.reals import Real
from popgen.trace.sizes.symbols import Integer, Truth
from popgen.trace.sizes.unsized import Stretch, Unsized
from popgen.trace.tensor import Traced
from popgen.trace.tracer import Tracer
from popgen.trace.views import layouts

NUMBER_TYPES = {bool: DType.bool, int: DType.int64, float: DType.float64}
_NUMPY_TYPES = {numpy.dtype(name).type: DType[name] for name in ("bool", "int32", "int64", "float32", "float64")}
NUMBER_TYPES |= _NUMPY_TYPES
_CONTAINERS = (tuple, list, dict)  # Of these, an empty one is a container too.
UNSET: Any = type("Unset", (), {})()  # The result of a function that has not returned yet.


def kind_of(value: Any) -> Any:
    """`torch.Tensor`, `bool`, `int`, `float` or a scalar type of NumPy's; None for what is no value of a graph."""
    if issubclass(type(value), torch.Tensor):
        return torch.Tensor if type(value) is Traced or value.layout is torch.strided else None
    is_pythons = is_dynamic(value) and not isinstance(value, numpy.generic)
    kind = value.node.pytype if is_pythons else value.__class__ if is_dynamic(value) else type(value)
    return kind if kind in NUMBER_TYPES and (type(value) is not int or abs(value) < 2**62) else None


def is_same(a: Any, b: Any) -> bool:
    """Whether either of two values can stand for the other."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, numpy.number | numpy.bool_):
        return a.dtype == b.dtype and is_same(a.item(), b.item())
    if is_dynamic(a):
        return a.node.is_alike(b.node) if type(a.node) is Real else bool(a.node.size == b.node.size)
    if type(a) is float:
        return a == b and math.copysign(1, a) == math.copysign(1, b)
    if type(a) is slice:
        return all(map(is_same, (a.start, a.stop, a.step), (b.start, b.stop, b.step)))
    if type(a) in (MethodType, BuiltinMethodType):
        return bool(a == b)  # Python compares the function, and the identity of the object.
    return (type(a) in objects.ATOMS and a == b) or (isinstance(a, str) and str.__eq__(a, b) is True)


def described(value: Any) -> str:
    if type(value) is Unjoined and value.either:
        return " or ".join(map(described, value.either[1:]))
    if value is ABSENT or value is None or value is UNSET or type(value) is Unjoined:
        return "None" if value is None else "without a value"
    if type(value) is IntOrTensor:
        return "an int or a tensor"
    if isinstance(value, torch.Tensor):
        kind = "a tensor" if value.layout is torch.strided else "a sparse tensor"
        return f"{kind} {str(value.dtype).removeprefix('torch.')}[{', '.join(map(str, value.shape))}]"
    name = eager_type(value).__name__
    article = "an" if name[0] in "aeiouAEIOU" else "a"
    if type(value) in (list, tuple, dict):
        return f"{article} {name} of {len(value)}"
    return f"the {name} {value!r}" if type(value) in objects.ATOMS else f"{article} {name}"


def mismatch(a: Any, b: Any) -> Mismatch:
    return Mismatch(described(a), described(b))


def require_alike(a: Any, b: Any) -> None:
    """Two tensors or two numbers must have one type, whatever their sizes."""
    if kind_of(a) is not kind_of(b) or kind_of(a) is None:
        raise mismatch(a, b)
    if kind_of(a) is torch.Tensor:
        plain = all(eager_type(x) in (torch.Tensor, torch.nn.Parameter) for x in (a, b))
        is_transformed = private.is_transformed(a) or private.is_transformed(b)  # As under `vmap`.
        has_attributes = any(vars(x) for x in (a, b) if isinstance(x, Traced) and eager_type(x) is torch.Tensor)
        if (a.dtype, a.dim()) != (b.dtype, b.dim()) or not plain or is_transformed or has_attributes:
            raise mismatch(a, b)


def parts(a: Any, b: Any) -> tuple[objects.Contents, objects.Contents]:
    """The contents of two containers or objects of one form."""
    if IntOrTensor in (type(a), type(b)):
        raise mismatch(a, b)
    first, second = objects.contents(a), objects.contents(b)
    is_empty = type(a) in _CONTAINERS or isinstance(a, tuple)
    is_comparable = eager_type(a) is eager_type(b) and not any(isinstance(x, Unsized | set | Unjoined) for x in (a, b))
    if not is_comparable or not (first or is_empty) or len(first) != len(second) or objects.differ_within(a, b):
        raise mismatch(a, b)
    if not all(is_same(m.name, n.name) and m.is_item is n.is_item for m, n in zip(first, second, strict=True)):
        raise mismatch(a, b)
    return first, dict(zip(first, second.values(), strict=True))


def remade(like: Any, held: objects.Contents) -> Any:
    return shape(list(held.values())) if isinstance(like, torch.Size) else objects.rebuilt(like, held)


def to_graph(tracer: Tracer, leaf: Any) -> Any:
    """The value of a tensor or a number."""
    kind = kind_of(leaf)
    if kind is not torch.Tensor:
        return tracer.backend.tensor(tracer.convert(leaf.item() if kind in _NUMPY_TYPES else leaf), NUMBER_TYPES[kind])
    place = tracer.place(leaf)
    if place.memory.spoiled or type(place.value) is Lost:
        raise Mismatch("a tensor that is changed by a write to another tensor in some runs", "not")
    return tracer.read(leaf)


def number_from(tracer: Tracer, kind: type, value: Any, example: Any = None) -> Any:
    if kind in _NUMPY_TYPES:
        wide = type(kind().item())
        return as_kind(number_from(tracer, wide, tracer.backend.tensor(value, NUMBER_TYPES[wide]), example), kind)
    if kind is float:
        return number(Real(tracer, value, example))
    example = None if example is None else int(example)
    if kind is bool:
        return number(Truth(tracer, tracer.item(value, example, low=0)))
    return number(Integer(tracer, tracer.item(value, example)))


def as_kind(value: Any, kind: type) -> Any:
    """One of Python's numbers, as NumPy's scalar if `kind` is the type of one."""
    return arrays.cast(value, numpy.dtype(kind)) if kind in _NUMPY_TYPES else value


def tensor_from(tracer: Tracer, value: Any, is_dense: bool, may_be: Iterable[Any], give_up: GiveUp) -> Any:
    """A tensor that a subgraph takes or gives. In some runs it is one of `may_be`, which has tensors or memories."""
    place = Place(value, tracer.scope)
    place.order = tuple(range(len(place.shape))) if is_dense else None
    memories = [one if type(one) is Memory else tracer.place(one).memory for one in may_be]
    place.memory.may_be(memories, lambda: give_up("a tensor that is written in place is another one in some runs only"))
    tensor = tracer.wrap(place)
    doubt_identity(tracer, tensor, lambda: give_up("a tensor is the same object as another in some runs only"))
    return tensor


def doubt_identity(tracer: Tracer, tensor: Any, give_up: Callable[[], NoReturn]) -> None:
    tensor.place.doubt = give_up
    tracer.flow.note_blind_spot(blind_spots.compares_objects)


def is_container(value: Any) -> bool:
    """Whether a value is known by what it holds, so that a copy can stand for it."""
    return type(value) in _CONTAINERS or (not isinstance(value, Unsized | Stretch) and bool(objects.contents(value)))


def note_copies(tracer: Tracer, value: Any, give_up: GiveUp, reason: str) -> None:
    """The containers in `value` are copies, or have been copied."""
    if is_container(value):
        tracer.flow.copies.freeze(value, partial(give_up, reason))
        for item in objects.contents(value).values():
            note_copies(tracer, item, give_up, reason)


def note_originals(tracer: Tracer, copy: Any, originals: Iterable[Any], give_up: GiveUp) -> None:
    """In some runs a container is one of `originals`."""
    reason = "a container is the same object as another in some runs only"
    tracer.flow.copies.note(copy, originals, partial(give_up, reason))
    tracer.flow.note_blind_spot(blind_spots.compares_objects)


def is_dense(tracer: Tracer, tensor: Any) -> bool:
    return bool(layouts.is_dense(tracer, tracer.place(tensor)))


def blank(tracer: Tracer, like: Any, limit: int) -> Any:
    """A value of the form of `like`, for a path that never reads it, and has no symbols from `limit` on."""
    kind = kind_of(like)
    if kind is torch.Tensor:
        place = tracer.place(like)
        sizes = [n if is_older(n, limit) else 0 for n in place.shape]
        sizes = [tracer.integer(tracer.size("max", n, 0)) for n in sizes]
        return tracer.apply("zeros", sizes, TORCH_TYPES[place.dtype])
    if kind is not None:
        return kind()
    if type(like) is IntOrTensor:
        like.give_up()
    if isinstance(like, Unsized):
        raise mismatch(like, UNSET)
    if type(like) is Unjoined:
        return like if like.either is None else Unjoined(like.give_up, like.reason)
    held = objects.contents(like)
    if not held or not objects.holds(like, (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool)):
        return like
    return remade(like, {key: blank(tracer, item, limit) for key, item in held.items()})


def next_symbol(tracer: Tracer) -> int:
    """The number from which new symbols count."""
    symbol = tracer.backend.symbol("", None)
    assert isinstance(symbol, Sym)
    return symbol.table.symbols_in(symbol)[0]


def is_older(size: Size | None, limit: int) -> bool:
    """Whether every run can compute a size from the symbols before number `limit`. A dynamic divisor may be 0."""
    if not isinstance(size, Sym):
        return True
    table = size.table
    atoms = map(table.atoms.__getitem__, table.atoms_in(size))
    divisors = (atom.operands[1] for atom in atoms if atom.kind in ("floordiv", "mod"))
    return table.symbols_in(size)[-1] < limit and not any(isinstance(divisor, Sym) for divisor in divisors)
