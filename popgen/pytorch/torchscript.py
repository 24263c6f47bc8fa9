"""Reads TorchScript's modules, functions and archives, for which PyTorch has no public accessors."""

from __future__ import annotations

import inspect
import io
import keyword
import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch

from popgen.pytorch import private

# The classes of the C++ objects behind scripted and traced code.
Module: Any = private.ScriptModule
Method: Any = private.ScriptMethod
Function: Any = private.ScriptFunction
Object: Any = private.ScriptObject
parse_schema: Any = private.parse_schema
inline: Any = private.inline_graph
_GET_ATTRIBUTE = Object.getattr


def module_of(value: Any) -> Any:
    """The C++ module behind a `torch.jit.ScriptModule`, or that module itself; else None."""
    return value._c if isinstance(value, torch.jit.ScriptModule) else value if isinstance(value, Module) else None


def attributes(module: Any) -> dict[str, Any]:
    """A module's parameters, buffers, submodules and other attributes. Lists and dicts are copies."""
    names = private.module_iterators(module)["named_attributes"]
    return {name: _GET_ATTRIBUTE(module, name) for name, _ in names}


class Buffers(Mapping[str, Any]):
    """The buffers of a `torch.jit.ScriptModule`, read by way of `Module.getattr`, which a trace replaces."""

    def __init__(self, module: Any) -> None:
        self._module, self._names = module._c, [name for name, _ in module._buffers.items()]

    def __getitem__(self, name: str) -> Any:
        return self._module.getattr(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def owner(model: Any) -> Any:
    """The module whose scripted method this is; any other model as it is."""
    return private.wrap_script_module(model.owner) if isinstance(model, Method) else model


def method(module: Any, name: str) -> Any:
    return module._get_method(name)


def python_class(qualified_name: str) -> type | None:
    """The class that `torch.jit.script` compiled under this name in this process."""
    found: type | None = private.python_class(qualified_name)
    return found


def has_kernel(name: str, overload: str) -> bool:
    """Whether the dispatcher knows an operator. TorchScript's interpreter adds many of its own."""
    return bool(private.has_kernel(f"{name}.{overload}" if overload else name))


def signature(model: Any) -> inspect.Signature | None:
    """The signature of a scripted or traced module, method or function; None for anything else."""
    function = getattr(model, "forward", None) if isinstance(model, torch.jit.ScriptModule) else model
    if not isinstance(function, Method | Function):
        return None
    parameters: dict[str, inspect.Parameter] = {}
    for argument in function.schema.arguments[isinstance(function, Method) :]:
        name = re.sub(r"\W", "_", argument.name.partition(".")[0])
        while name in parameters or keyword.iskeyword(name) or not name.isidentifier():
            name = f"_{name}"
        kind = inspect.Parameter.KEYWORD_ONLY if argument.kwarg_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
        default = argument.default_value if argument.has_default_value() else inspect.Parameter.empty
        parameters[name] = inspect.Parameter(name, kind, default=default)
    return inspect.Signature(list(parameters.values()))


@cache
def _enumerations() -> dict[str, dict[int, Any]]:
    def number(value: Any) -> int:
        graph = private.ScriptGraph()
        return int(graph.insertConstant(value).toIValue())

    kinds = {"ScalarType": torch.dtype, "Layout": torch.layout}
    found = {name: {number(x): x for x in vars(torch).values() if type(x) is kind} for name, kind in kinds.items()}
    # In the order of `c10::MemoryFormat`.
    formats = torch.contiguous_format, torch.preserve_format, torch.channels_last, torch.channels_last_3d
    return found | {"MemoryFormat": dict(enumerate(formats))}


def decoded(kind: str, number: int | None) -> Any:
    """TorchScript holds a `ScalarType`, a `Layout` or a `MemoryFormat` as a number."""
    return None if number is None else _enumerations()[kind][number]


def encoded(value: Any) -> Any:
    """The inverse of `decoded`. Other values stay as they are."""
    if not isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        return value
    return next(number for table in _enumerations().values() for number, one in table.items() if one is value)


def is_archive(path: Path) -> bool:
    """Whether `torch.jit.save` wrote this file. `torch.save` writes zip files too, without code."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.partition("/")[2] == "constants.pkl" for name in archive.namelist())


def traced_inputs(path: Path, example: Callable[[torch.dtype, list[int]], torch.Tensor]) -> tuple[Any, ...] | None:
    """The arguments on which `forward` was traced. The file has no elements, so `example` makes each tensor."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.partition("/")[2] == "traced_inputs.pkl"]
        recorded = _InputReader(archive.read(names[0]), example).load().get("forward") if names else None
    return None if recorded is None else tuple(recorded)


class _InputReader(pickle.Unpickler):
    """Builds tensors and plain containers, and runs no other code that the file names."""

    def __init__(self, data: bytes, example: Callable[[torch.dtype, list[int]], torch.Tensor]) -> None:
        super().__init__(io.BytesIO(data))
        self._example = example

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch.jit._pickle":
            return lambda value, *tag: value
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda dtype, offset, sizes, *_: self._example(dtype, list(sizes))
        if module == "torch" and name.endswith("Storage"):
            return torch.serialization.StorageType(name).dtype
        raise pickle.UnpicklingError(f"the recorded inputs hold a {module}.{name}; describe the inputs with --input")

    def persistent_load(self, identifier: Any) -> Any:
        """A storage stands for its dtype."""
        return identifier[1]
