"""Names the modules and the tensors of a model, by the way in which they are first reached."""

from __future__ import annotations

from functools import partial
from types import FunctionType, MethodType
from typing import Any

import torch

from popgen.pytorch import hooks, sparse, torchscript
from popgen.trace.model import objects
from popgen.trace.model.records import content
from popgen.trace.model.weights import is_storable

_OWN = vars(torch.nn.Module())
_HOLDING = [name for name in _OWN if "forward" in name or "modules" in name]  # The tables of hooks and of layers
_ATOMS = objects.ATOMS


class Names:
    def __init__(self) -> None:
        self.tensors: list[tuple[torch.Tensor, str, bool]] = []  # With a path, and whether `state_dict` has that key.
        self.paths: dict[int, str] = {}
        self.modules: list[torch.nn.Module] = []
        self._seen: dict[int, Any] = {}
        self._buffers: list[tuple[str, dict[str, Any], str, Any]] = []

    def copy(self) -> Names:
        """For one trace, which may come upon more modules."""
        other = Names()
        vars(other).update({name: held.copy() for name, held in vars(self).items()})
        return other

    def of_model(self, model: Any) -> None:
        root = getattr(model, "__self__", torchscript.owner(model))
        if isinstance(root, torch.nn.Module):
            self.of_module(root, "")
        self.visit(model, "")

    def of_module(self, root: torch.nn.Module, prefix: str) -> None:
        """These names go first, so that a weight gets its `state_dict` key however else the model refers to it."""
        for path, module in root.named_modules(prefix=prefix):
            buffers = hooks.buffers_of(module)
            if id(module) not in self.paths:
                self.paths[id(module)] = path
                self.modules.append(module)
                self._buffers += [(_joined(path, name), buffers, name, x) for name, x in buffers.items()]
            for name, tensor in (*hooks.parameters_of(module).items(), *buffers.items()):
                if tensor is not None and is_storable(tensor):
                    self._seen[id(tensor)] = tensor
                    self.tensors.append((tensor, _joined(path, name), True))
                elif tensor is not None:
                    self.visit(tensor, _joined(path, name))

    def visit(self, value: Any, path: str) -> None:
        kind = type(value)
        if kind in objects.ATOMS or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        parts: list[tuple[Any, str]] = []
        if issubclass(kind, torch.Tensor):
            if is_storable(value):
                self.tensors.append((value, path, False))
            else:
                inner = hooks.wrapped_by(value) or sparse.parts_of(value)
                parts = [(part, _joined(path, name)) for name, part in inner.items()]
        elif issubclass(kind, torch.nn.Module):
            if id(value) not in self.paths:
                self.of_module(value, path)
            path = self.paths[id(value)]
            state = vars(value)
            parts = [(x, path) for table in filter(None, map(state.get, _HOLDING)) for x in table.values()]
            parts += [
                (x, _joined(path, name)) for name, x in state.items() if name not in _OWN and type(x) not in _ATOMS
            ]
        elif kind is MethodType:
            parts = [(value.__self__, path)]
        elif kind is partial:
            parts = [(value.func, path), (value.args, path), (value.keywords, path)]
        elif kind is FunctionType:
            held = zip(map(content, value.__closure__ or ()), value.__code__.co_freevars, strict=True)
            parts = [
                (x, name) for x, name in held if objects.holds(x.__self__ if type(x) is MethodType else x, _MODULE)
            ]
        elif kind is tuple and _ATOMS.issuperset(map(type, value)):  # A layer's kernel size, for instance.
            return
        elif objects.holds(value, (torch.Tensor, _MODULE, FunctionType, MethodType, partial)):
            parts = [(item, _joined(path, key.name)) for key, item in objects.contents(value).items()]
        for part, where in parts:
            self.visit(part, where)

    def buffers(self) -> dict[str, Any]:
        """Each buffer as it is now."""
        return {path: table[name] if name in table else None for path, table, name, _ in self._buffers}  # noqa: SIM401

    def changed_buffers(self, now: dict[str, Any]) -> dict[str, torch.Tensor]:
        """The buffers that the model has assigned anew, as in `self.count = self.count + 1`."""
        pairs = {path: (now.get(path), old) for path, _, _, old in self._buffers}
        return {
            path: new for path, (new, old) in pairs.items() if new is not old and new is not None and old is not None
        }


_MODULE = torch.nn.Module


def _joined(path: str, key: Any) -> str:
    name = key if isinstance(key, str | int | tuple) else type(key).__name__
    return f"{path}.{name}" if path else str(name)
