"""Answers or refuses the questions about a tensor that reach no operator. `pytorch/tensor_names.py` sorts them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from inspect import getattr_static
from typing import Any, NoReturn

import torch

from popgen.pytorch import tensor_names as names
from popgen.pytorch.private import eagerly, make_subclass
from popgen.trace.errors import Fix
from popgen.trace.tensor import Traced
from popgen.trace.tracer import Tracer, thread
from popgen.trace.views import layouts

ACTS_FOR_THE_MODEL = True

Handler = Callable[..., Any]  # It takes the name, the tracer and the arguments. NotImplemented leaves it to PyTorch.


def _refuse_storage(name: str, tracer: Tracer, *args: Any, **kwargs: Any) -> NoReturn:
    raise tracer.refuse(
        f"`{name}` works on the memory behind a tensor, which a graph does not have.",
        "Copy tensors with `clone()` and compare them with `is`. Save or share them outside `forward`.",
        Fix.MEMORY,
    )


def _refuse_callback(name: str, tracer: Tracer, *args: Any, **kwargs: Any) -> NoReturn:
    raise tracer.refuse(f"`{name}` runs Python on each element of a tensor.", "Use PyTorch's operators.", Fix.VALUE)


def _refuse_setting(name: str, tracer: Tracer, *args: Any) -> NoReturn:
    raise tracer.refuse(f"a graph cannot follow a change of `{name}`.", "Set it before the export.", Fix.GRADIENT)


def _refuse_swap(name: str, tracer: Tracer, *args: Any) -> NoReturn:
    raise tracer.refuse(
        "this counts the references to a tensor, as `swap_tensors` does, and a graph has none.",
        "Exchange the variables, or write with `copy_`.",
        Fix.MEMORY,
    )


def _refuse_undecided(name: str, tracer: Tracer, *args: Any, **kwargs: Any) -> NoReturn:
    raise tracer.refuse(
        f"popgen does not know what `Tensor.{name}` does in torch {torch.__version__}.",
        "Leave it out of `forward`, or install a newer popgen.",
    )


def _reals_behind(tracer: Tracer, tensor: Any) -> list[torch.Tensor]:
    """The example inputs and the weights whose memory a tensor may have."""
    if not isinstance(tensor, Traced):
        return [tensor]
    reals = tracer.examples | {stored.place.memory: stored.real for stored in tracer.weights.stored}
    return [reals[memory] for memory in tensor.place.memory.candidates() if memory in reals]


def _placement(name: str, tracer: Tracer, tensor: Any, *args: Any, **kwargs: Any) -> bool:
    with eagerly():
        holds = any(getattr(real, name)() for real in _reals_behind(tracer, tensor))
    if holds and isinstance(tensor, Traced) and (tensor.place.parent or tensor.place.memory.roots):
        _refuse_storage(name, tracer)
    return holds


def _lazy_flag(name: str, tracer: Tracer, tensor: Any) -> Any:
    if not isinstance(tensor, Traced) or (name == "is_conj" and not tensor.dtype.is_complex):
        return NotImplemented
    with eagerly():
        inherits = any(real.is_conj() or real.is_neg() for real in _reals_behind(tracer, tensor))
    if inherits or layouts.is_conjugated(tensor.place) or (tensor.dtype.is_complex and tensor.place.memory.roots):
        problem = f"`{name}` asks how a tensor is stored, and a graph conjugates its elements at once."
        raise tracer.refuse(problem, "Call `resolve_conj()` and `resolve_neg()` without asking.", Fix.MEMORY)
    return False


def _is_untouched(tracer: Tracer, tensor: Any) -> bool:
    """Whether this is a real tensor that is still as an eager run would have it."""
    return not isinstance(tensor, Traced) and not tracer.weights.is_changed(tensor)


def _history(name: str, tracer: Tracer, tensor: Any) -> Any:
    if _is_untouched(tracer, tensor):
        return NotImplemented
    problem = f"`{name}` asks how PyTorch has made or changed a tensor, which a graph does not record."
    raise tracer.refuse(problem, "Keep a flag or a counter of your own.", Fix.MEMORY)


def _print(name: str, tracer: Tracer, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if not _is_untouched(tracer, tensor):
        return getattr(Traced, name)(tracer.lift(tensor), *args, **kwargs)
    with eagerly():
        return getattr(torch.Tensor, name)(tensor, *args, **kwargs)


def _dim_order(name: str, tracer: Tracer, tensor: Any, ambiguity_check: Any = False) -> Any:
    """The order changes where a size is 1, unless the tensor is laid out in rows. So other layouts need fixed sizes."""
    tensor = tracer.lift(tensor)
    if not ambiguity_check and layouts.is_dense(tracer, tensor.place):
        rows = tracer.dense_strides(tensor.place.shape, range(tensor.dim()))
        if tracer.convert(tensor.stride()) == rows:
            return tuple(range(tensor.dim()))
    sizes, strides = list(map(int, tensor.shape)), list(map(int, tensor.stride()))
    with eagerly():
        return torch.empty_strided(sizes, strides, device="meta").dim_order(ambiguity_check=ambiguity_check)


def _entries(listed: Iterable[str], handler: Handler, accessor: str = "__get__") -> dict[Any, Handler]:
    found = {name: getattr(torch.Tensor, name) for name in listed if hasattr(torch.Tensor, name)}
    return {(x if callable(x) else getattr(x, accessor)): partial(handler, name) for name, x in found.items()}


# By the function that reaches a function mode.
HANDLERS = {
    **_entries(names.STORAGE, _refuse_storage),
    **_entries(names.CALLBACKS, _refuse_callback),
    **_entries(names.AUTOGRAD_SETTINGS, _refuse_setting, "__set__"),
    **_entries(names.PLACEMENT, _placement),
    **_entries(names.LAZY_FLAGS, _lazy_flag),
    **_entries(names.HISTORY, _history),
    **_entries(names.PRINTS, _print),
    **_entries(["dim_order"], _dim_order),
}
HANDLERS |= {
    getattr(torch, name): HANDLERS[getattr(torch.Tensor, name)] for name in (*names.LAZY_FLAGS, "is_inference")
}


def _replacement(name: str, handler: Handler) -> Any:
    """An attribute that calls `handler` for the model, and is the original for other threads and for decompositions."""
    original = getattr(torch.Tensor, name)

    def method(*args: Any, **kwargs: Any) -> Any:
        tracer = thread.tracer
        if tracer is not None and not tracer.active:
            return handler(name, tracer, *args, **kwargs)
        return (original if callable(original) else original.__get__)(*args, **kwargs)

    if hasattr(original, "__set__"):
        return property(method, original.__set__)
    return method if hasattr(getattr_static(torch.Tensor, name), "__get__") else staticmethod(method)


def _as_subclass(name: str, tracer: Tracer, tensor: Any, cls: type) -> Any:
    return tracer.lift(tensor).as_subclass(cls)


def _make_subclass(name: str, tracer: Tracer, cls: Any, data: Any, require_grad: bool = False, **options: Any) -> Any:
    """What the `__new__` of a subclass calls."""
    if not isinstance(data, Traced) and not tracer.weights.is_changed(data):
        return make_subclass(cls, data, require_grad, **options)
    made = tracer.apply("detach", data).as_subclass(cls)
    return made.requires_grad_() if require_grad else made


class _Copy:
    """Where a class has no `__copy__`, `copy.copy` takes a tensor apart as pickling does."""

    def __get__(self, instance: Any, kind: type) -> Any:
        tracer = thread.tracer
        return tracer and (lambda tensor=instance: tracer.lift(tensor).__copy__())


def patches() -> dict[tuple[Any, str], Any]:
    """Replacements for the attributes that no function mode is known to see."""
    handlers: dict[str, Handler] = dict.fromkeys(names.UNSEEN, _refuse_storage)
    handlers |= dict.fromkeys(() if names.IS_KNOWN_RELEASE else names.undecided(), _refuse_undecided)
    handlers |= zip((*names.NEW_CLASS, names.USE_COUNT), (_as_subclass, _make_subclass, _refuse_swap), strict=True)
    present = {name: handler for name, handler in handlers.items() if hasattr(torch.Tensor, name)}
    found = {(torch.Tensor, name): _replacement(name, handler) for name, handler in present.items()}
    return found | {(torch.Tensor, "__copy__"): _Copy()}
