"""A structural copy of a model, with stand-ins for its tensors, so that tracing never touches the user's own."""

from __future__ import annotations

import copy
import inspect
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

import torch

from popgen.trace.constants import eagerly
from popgen.trace.locations import TraceError
from popgen.trace.model import structure
from popgen.trace.model.snapshots import Snapshots
from popgen.trace.model.weights import is_storable
from popgen.trace.tracer import Tracer

_ATOMS = frozenset({int, float, bool, str, type(None), torch.dtype, torch.device})
_TABLES = frozenset({dict, OrderedDict, set})
_OWN = frozenset(vars(torch.nn.Module()))


class Replica:
    """Copies modules and whatever leads to them: containers, bound methods, closures and plain objects."""

    def __init__(
        self, stand_in: Callable[[torch.Tensor, str, bool], torch.Tensor], tracer: Tracer | None = None
    ) -> None:
        """`stand_in` takes a tensor, its path, and whether that is a key of `state_dict`."""
        self._stand_in, self._tracer = stand_in, tracer
        self._training: bool | None = None
        self._copies: dict[int, Any] = {}
        self._originals: list[Any] = []
        self._classes: set[type] = set()
        self._adopted: set[int] = set()
        self._snapshots = Snapshots()
        self._paths: dict[int, str] = {}
        self._buffers: list[tuple[str, dict[str, Any], str, Any]] = []

    def of(self, model: Any, training: bool | None) -> Any:
        """`training` overrides the mode of all modules."""
        self._training = training
        root = getattr(model, "__self__", model)
        if isinstance(root, torch.nn.Module):
            self._name(root, "")
        return self._copy(model, "")

    def arguments(self, tree: structure.Tree, leaves: list[Any]) -> Any:
        """Build `(args, kwargs)`. Among the leaves may be modules, and objects that the model will fill."""
        built = tree.build(self._copy(x, type(x).__name__) if isinstance(x, torch.nn.Module) else x for x in leaves)
        self._snapshots.take(built, depth=12)
        return built

    def _name(self, root: torch.nn.Module, prefix: str) -> None:
        """Names go first, so that a weight gets its `state_dict` key however else the model refers to it."""
        for path, module in root.named_modules(prefix=prefix):
            self._paths.setdefault(id(module), path)
            if type(module) not in self._classes:
                self._classes.add(type(module))
                for base in type(module).__mro__:
                    self._cover(vars(base).get("forward"))
            for name, tensor in (*module._parameters.items(), *module._buffers.items()):
                if tensor is not None and is_storable(tensor):
                    self._copies[id(tensor)] = self._stand_in(tensor, _joined(path, name), True)

    def _cover(self, function: Any) -> None:
        if self._tracer and isinstance(inner := inspect.unwrap(function), FunctionType):
            self._tracer.shadows.cover(inner.__globals__)

    def _copy(self, value: Any, path: str) -> Any:
        kind = type(value)
        if kind in _ATOMS:
            return value
        if kind is tuple and _ATOMS.issuperset(map(type, value)):
            return value
        if id(value) in self._copies:
            return self._copies[id(value)]
        if isinstance(value, torch.Tensor):
            return self._stand_in(value, path, False) if is_storable(value) else value
        if isinstance(value, torch.nn.Module):
            return self._module(value, path)
        if kind in (dict, OrderedDict, defaultdict, list):
            return self._container(value, path)
        if kind in (set, deque):
            return self._remember(value, copy.copy(value))
        if kind is tuple or (isinstance(value, tuple) and hasattr(value, "_make")):
            items = [self._copy(item, _joined(path, index)) for index, item in enumerate(value)]
            return value if _alike(items, value) else tuple(items) if kind is tuple else value._make(items)
        if kind is MethodType:
            self._cover(value.__func__)
            holder = self._copy(value.__self__, path)
            return value if holder is value.__self__ else MethodType(value.__func__, holder)
        if kind is partial:
            new = partial(
                self._copy(value.func, path), *self._copy(value.args, path), **self._copy(value.keywords, path)
            )
            vars(new).update(vars(value))
            return new
        if kind is FunctionType:
            return self._function(value)
        return self._object(value, path) if structure.is_plain_object(value) else value

    def _container(self, container: Any, path: str, always: bool = False) -> Any:
        """One that leads to no module stays itself, since a hook may fill it by another name."""
        keys = list(container) if isinstance(container, dict) else range(len(container))
        items = [self._copy(container[key], _joined(path, key)) for key in keys]
        if id(container) in self._copies:
            return self._copies[id(container)]
        if not always and _alike(items, [container[key] for key in keys]):
            self._snapshots.take(container)
            return self._remember(container, container)
        new = self._remember(container, copy.copy(container))
        for key, item in zip(keys, items, strict=True):
            new[key] = item
        return new

    def _object(self, value: Any, path: str) -> Any:
        new = self._remember(value, structure.shallow_copy(value) if structure.holds(value, torch.nn.Module) else value)
        if new is not value:
            vars(new).update({name: self._copy(item, _joined(path, name)) for name, item in vars(value).items()})
            return new
        self._snapshots.take(value)
        if structure.holds(value, torch.Tensor):
            self._container(vars(value), path)  # This gives its tensors their names.
        return value

    def _remember(self, original: Any, new: Any) -> Any:
        self._originals.append(original)
        self._copies[id(original)] = new
        return new

    def _function(self, function: FunctionType) -> Any:
        """A closure over a module would run the user's own, and leave stand-ins in it."""
        self._cover(function)
        cells = function.__closure__ or ()
        contents = {name: _content(cell) for name, cell in zip(function.__code__.co_freevars, cells, strict=True)}
        held = {
            name for name, item in contents.items() if structure.holds(getattr(item, "__self__", item), torch.nn.Module)
        }
        outer = [function.__globals__.get(name) for name in function.__code__.co_names]
        for item in (*contents.values(), *(item for item in outer if isinstance(item, dict | list))):
            self._snapshots.take(item, owned=False, depth=3)
        if not held:
            return function
        closure = {name: CellType() if name in held else cell for name, cell in zip(contents, cells, strict=True)}
        new = FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, tuple(closure.values())
        )
        new.__kwdefaults__ = function.__kwdefaults__
        vars(new).update(vars(function))
        self._remember(function, new)
        for name, item in contents.items():
            if name in held:
                closure[name].cell_contents = self._copy(item, name)
        return new

    def _module(self, module: torch.nn.Module, path: str) -> Any:
        if isinstance(module, torch.jit.ScriptModule):
            raise TraceError(f"`{path or 'model'}` is a TorchScript module. Export the module that it was made from.")
        if id(module) not in self._paths:
            self._name(module, path)
        path = self._paths[id(module)]
        if type(module).__name__ == "OptimizedModule":
            return self._remember(module, self._copy(module._orig_mod, path))
        new = self._remember(module, object.__new__(type(module)))
        state = vars(new)
        state.update(vars(module))
        for name, item in state.items():
            kind = type(item)
            # Most attributes are plain values and empty tables of hooks.
            if name in _OWN and kind in _TABLES:
                state[name] = self._container(item, path, always=True) if item and kind is not set else item.copy()
            elif kind not in _ATOMS:
                state[name] = self._copy(item, path if name in _OWN else _joined(path, name))
        # `Module.__call__` prefers this to `_call_impl`, and unlike a hook it costs nothing.
        state["_compiled_call_impl"] = self._tracer and partial(_call, self._tracer, new, path)
        if self._training is not None:
            state["training"] = self._training
        self._buffers += [(_joined(path, name), state["_buffers"], name, x) for name, x in state["_buffers"].items()]
        return new

    def adopt(self, root: torch.nn.Module) -> Any:
        """How to call a module that was not copied. It runs itself, and `restoring` undoes what it stores."""
        assert self._tracer
        if id(root) not in self._adopted:
            with eagerly():
                self._name(root, self._paths.get(id(root), type(root).__name__))
            for module in (module for module in root.modules() if id(module) not in self._adopted):
                path = self._paths[id(module)]
                self._adopted.add(id(module))
                self._snapshots.take(vars(module))
                self._originals.append(module)
                stored = {name: x for name, x in module._buffers.items() if x is not None and is_storable(x)}
                self._buffers += [(_joined(path, name), module._buffers, name, x) for name, x in stored.items()]
        return partial(_call, self._tracer, root, self._paths[id(root)])

    @contextmanager
    def restoring(self) -> Iterator[None]:
        """Afterwards, undo what the model has stored in anything that could not be copied."""
        try:
            yield
        finally:
            self._snapshots.restore()

    def rebound_buffers(self) -> dict[str, torch.Tensor]:
        """The buffers that the model has assigned anew, as in `self.count = self.count + 1`."""
        now = {path: (buffers.get(name), old) for path, buffers, name, old in self._buffers}
        return {path: new for path, (new, old) in now.items() if new is not old and new is not None and old is not None}


def _call(tracer: Tracer, module: torch.nn.Module, path: str, /, *args: Any, **kwargs: Any) -> Any:
    outer, tracer.module = tracer.module, path
    if tracer.differentiating and (module._backward_hooks or module._backward_pre_hooks):
        raise tracer.refuse(
            "this module has a backward hook, which `grad` cannot follow.", "Use an `autograd.Function`."
        )
    result = module._call_impl(*args, **kwargs)
    # After an exception the path stays, for the message.
    tracer.module = outer
    return result


def _alike(copies: Iterable[Any], originals: Iterable[Any]) -> bool:
    """A real tensor can stay where it is: the tracer knows it by its identity."""
    return all(a is b or isinstance(b, torch.Tensor) for a, b in zip(copies, originals, strict=True))


def _content(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _joined(path: str, key: Any) -> str:
    return f"{path}.{key}" if path else str(key)
