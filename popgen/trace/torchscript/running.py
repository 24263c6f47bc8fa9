"""Runs scripted and traced code as Python, on Python objects that stand for its modules."""

from __future__ import annotations

import copy
import enum
import hashlib
import linecache
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from popgen.errors import PopgenError
from popgen.pytorch import torchscript
from popgen.pytorch.private import eagerly
from popgen.trace import locations
from popgen.trace.flow.values import UNSET
from popgen.trace.sizes.unsized import Unsized
from popgen.trace.torchscript.builtins import NAMESPACE
from popgen.trace.torchscript.source import Translation
from popgen.trace.tracer import Tracer

ACTS_FOR_THE_MODEL = True

# Python compiles any blocks that nest no deeper than this.
_SAFE_DEPTH = 20
# A line of a scripted function, or a frame of the stack that `torch.jit.trace` saw.
_LOCATION = r'(?m)^  File "(.+)", line (\d+)|^(.+)\((\d+)\): [\w<>]+$'
_NUMBERS = {"IntType": (int, torch.SymInt), "FloatType": (float, torch.SymFloat), "BoolType": (bool, torch.SymBool)}
_KINDS: dict[str, Any] = {"TensorType": torch.Tensor, "StringType": str, "NoneType": type(None), "AnyType": object}


class Scripts:
    """The TorchScript of one export. In each trace, a C++ module has a twin that takes all that is stored in it.

    The functions last from trace to trace, since the tracer rewrites them in between.
    """

    def __init__(self, tracer: Tracer, training: bool | None) -> None:
        self._tracer, self._training = tracer, training
        self._twins: dict[Any, SimpleNamespace] = {}
        self._modules: dict[int, Any] = {}
        self._functions: dict[Any, tuple[Any, Any]] = {}

    def begin(self, tracer: Tracer) -> None:
        if tracer is not self._tracer:
            self._tracer, self._twins, self._modules = tracer, {}, {}

    def twin(self, module: Any) -> SimpleNamespace:
        if module not in self._twins:
            twin = self._twins[module] = SimpleNamespace()
            self._modules[id(twin)] = module
            vars(twin).update(self.inward(torchscript.attributes(module)))
            if self._training is not None:
                twin.training = self._training
        return self._twins[module]

    def read(self, module: Any, name: str) -> Any:
        """Python code reads an attribute of a C++ module."""
        return self.outward(getattr(self.twin(module), name))

    def store(self, module: Any, name: str, value: Any) -> None:
        """Python code assigns to an attribute of a C++ module."""
        self._tracer.watcher.watch(self.twin(module))
        setattr(self.twin(module), name, self.inward(value))

    def inward(self, value: Any, kind: Any = None) -> Any:
        """A value as TorchScript takes it from Python: containers and objects are copied, and fitted to their type."""
        name, parts = (kind.kind(), kind.containedTypes()) if kind else ("", [])
        if name == "OptionalType":
            return None if value is None else self.inward(value, kind.getElementType())
        if name == "FloatType" and not isinstance(value, torch.Tensor):
            return torch.sym_float(value)
        if name in _NUMBERS and isinstance(value, torch.Tensor):
            return value.to({"IntType": torch.int64, "FloatType": torch.float64}.get(name, torch.bool)).item()
        if name == "DeviceObjType":
            return torch.device(value)
        if isinstance(value, Unsized):
            return value
        if isinstance(value, list) or (isinstance(value, tuple) and name == "ListType"):
            items = [self.inward(item, parts[0] if name == "ListType" else None) for item in value]
            return tuple(items) if name == "TupleType" else items
        if isinstance(value, tuple):
            kinds = parts if name == "TupleType" else [None] * len(value)
            return _like(value, [self.inward(item, one) for item, one in zip(value, kinds, strict=True)])
        if isinstance(value, dict):
            return {key: self.inward(item, parts[1] if name == "DictType" else None) for key, item in value.items()}
        if (module := torchscript.module_of(value)) is not None:
            return self.twin(module)
        if name == "ClassType" and id(value) not in self._modules and not isinstance(value, enum.Enum):
            return copy.copy(value)
        return torchscript.encoded(value)

    def outward(self, value: Any) -> Any:
        """A value as Python takes it from TorchScript."""
        if isinstance(value, list | tuple) and not isinstance(value, Unsized):
            return _like(value, list(map(self.outward, value)))
        if isinstance(value, dict):
            return {key: self.outward(item) for key, item in value.items()}
        return self._modules.get(id(value), value)

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call a scripted or traced method or function."""
        signature, is_method = torchscript.signature(function), isinstance(function, torchscript.Method)
        assert signature
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        pairs = zip(bound.arguments.values(), function.schema.arguments[is_method:], strict=True)
        arguments = [self.inward(value, argument.type) for value, argument in pairs]
        key = (function.owner, function.name) if is_method else function
        if key not in self._functions:
            with eagerly():
                translation = Translation(function.inlined_graph, is_method)
            self._functions[key] = self._compiled(translation, function.name), translation
        compiled, translation = self._functions[key]
        # As a global, the module is watched for what a branch or a loop stores in it.
        compiled.__globals__["self"] = self.twin(function.owner) if is_method else None
        for name, tensor in translation.constants:
            if name.startswith("self."):  # Freezing has made a constant of this weight.
                self._tracer.weights.lift(tensor, ".".join(filter(None, [self._tracer.module, name[5:]])))
        try:
            return self.outward(compiled(*arguments))
        except Exception as error:
            if isinstance(error, PopgenError | torch.jit.Error) or locations.is_crash(error):
                raise
            if type(error) is RuntimeError or not self._tracer.flow.is_caught(RuntimeError, type(error)):
                raise
            raise RuntimeError(*error.args) from error  # As TorchScript's interpreter does.

    def _compiled(self, translation: Any, name: str) -> Any:
        text, places = "".join(translation.lines), [_place(node) for node in translation.nodes]
        file = f"<TorchScript {hashlib.sha256(ascii([text, places]).encode()).hexdigest()[:16]}>"
        linecache.cache[file] = len(text), None, translation.lines, file
        locations.TRANSLATED[file] = [(*place, name) for place in places]
        namespace = NAMESPACE | translation.table
        namespace |= {"__name__": "torchscript", "unset": UNSET, "refuse": self._refuse}
        namespace |= {"setattr": self._store, "new_object": _new_object, "is_instance": _is_instance}
        namespace |= {"call_method": self._call_method, "call_python": self._call_python}
        try:
            exec(compile(text, file, "exec"), namespace)
        except (SyntaxError, RecursionError, MemoryError):
            if translation.deepest <= _SAFE_DEPTH:
                raise
            self._refuse("branches and loops that are nested more deeply than Python allows")
        return namespace["function"]

    def _refuse(self, what: str) -> NoReturn:
        raise self._tracer.refuse(
            f"this TorchScript code has {what}, which popgen cannot trace.",
            "Export the Python model that it was made from, or script it without that.",
        )

    def _store(self, holder: Any, name: str, value: Any) -> None:
        if isinstance(holder, torchscript.Object):
            self._refuse(f"a write to `{name}` of an object that has no Python class")
        setattr(holder, name, value)

    def _call_method(self, name: str, holder: Any, *args: Any) -> Any:
        if id(holder) in self._modules:
            return self.call(torchscript.method(self._modules[id(holder)], name), *args)
        if isinstance(holder, torchscript.Object | SimpleNamespace):
            self._refuse(f"a call of `{name}` on an object that has no Python code")
        return getattr(holder, name)(*args)

    def _call_python(self, function: Callable[..., Any], *args: Any) -> Any:
        return self.inward(function(*map(self.outward, args)))


def _like(sequence: Any, items: list[Any]) -> Any:
    return sequence._make(items) if hasattr(sequence, "_make") else items if type(sequence) is list else tuple(items)


def _place(node: Any) -> tuple[str, int]:
    """The file and the line that a node was made from, where the graph knows them."""
    found = re.findall(_LOCATION, node.sourceRange()) if node else []
    places = [(script or frame, int(line or frame_line)) for script, line, frame, frame_line in found]
    own = [place for place in places if locations.owner(place[0]) == locations.USER]
    return (own or places or [("<TorchScript>", 0)])[0]


def _new_object(qualified_name: str) -> Any:
    kind = torchscript.python_class(qualified_name)
    return SimpleNamespace() if kind is None else object.__new__(kind)


def _is_instance(value: Any, kinds: Any) -> bool:
    return any(_has_type(value, kind) for kind in kinds)


def _has_type(value: Any, kind: Any) -> bool:
    name, parts = kind.kind(), kind.containedTypes()
    if name in ("OptionalType", "UnionType"):
        return (value is None and name == "OptionalType") or _is_instance(value, parts)
    if name in ("ListType", "AnyListType"):
        return isinstance(value, list) and all(_has_type(item, part) for item in value for part in parts)
    if name in ("TupleType", "AnyTupleType"):
        fits = isinstance(value, tuple) and (name == "AnyTupleType" or len(value) == len(parts))
        return fits and all(map(_has_type, value, parts))
    if name == "DictType":
        return isinstance(value, dict) and all(all(map(_has_type, pair, parts)) for pair in value.items())
    if name in _NUMBERS:
        return isinstance(value, _NUMBERS[name]) and (name == "BoolType" or not isinstance(value, bool))
    if name not in _KINDS:
        raise NotImplementedError(f"popgen cannot tell whether a value in TorchScript is a {kind}")
    return isinstance(value, _KINDS[name])
