"""Reads an ONNX file into one message, with its weights, without its functions, and at an opset that we read."""

from __future__ import annotations

import os
from pathlib import Path
from typing import IO, Any, NamedTuple

import onnx
import onnx.inliner

from popgen._files import check_path
from popgen.errors import PopgenError

DOMAINS = ("", "ai.onnx")
OLDEST_OPSET = 13  # Softmax and others changed their meaning at this opset.
_ATTEMPTS = 10


class Opsets(NamedTuple):
    """The opset of the nodes as they are now, and the one that they were written for."""

    present: int
    written: int


def read(f: str | os.PathLike[str] | IO[bytes]) -> tuple[Any, Opsets]:
    if is_path := isinstance(f, str | os.PathLike):
        check_path(f, "load")
    try:
        model = _from_path(Path(f)) if isinstance(f, str | os.PathLike) else onnx.load(f, format="protobuf")
        if not model.graph.output:
            raise ValueError("it holds no graph")
        if model.functions:
            model = _inlined(model)
        opset = opset_of(model) or onnx.defs.onnx_opset_version()
        if opset > onnx.defs.onnx_opset_version():
            raise ValueError(f"its opset, {opset}, is newer than onnx {onnx.__version__}")
        if not model.opset_import:
            raise ValueError("it names no opset")
        if opset < OLDEST_OPSET:
            model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
    except MemoryError:
        raise
    except Exception as error:  # The errors of protobuf and of ONNX's tools have no common base.
        name = f if is_path else getattr(f, "name", "the file")
        raise PopgenError(f"Cannot load {name} as an ONNX model: {error}") from None
    return model, Opsets(max(opset, OLDEST_OPSET), opset)


def opset_of(model_or_function: Any) -> int:
    return next((one.version for one in model_or_function.opset_import if one.domain in DOMAINS), 0)


def _inlined(model: Any) -> Any:
    """A model that only calls functions need not import the standard operators itself."""
    if not opset_of(model) and (opset := max(map(opset_of, model.functions))):
        model.opset_import.append(onnx.helper.make_opsetid("", opset))
    return onnx.inliner.inline_local_functions(model, convert_version=True)


def _from_path(path: Path) -> Any:
    """A save replaces the graph before the weights. So if the graph's file has stayed, the weights are its own."""
    for _ in range(_ATTEMPTS):
        before = _identity(path)
        model = onnx.load(path, format="protobuf", load_external_data=False)
        stored = [tensor.external_data for tensor in model.graph.initializer]
        files = {entry.value for entries in stored for entry in entries if entry.key == "location"}
        # Through a symbolic link, the weights may lie beside the link or beside its target.
        beside = path if all((path.parent / file).exists() for file in files) else path.resolve()
        try:
            onnx.load_external_data_for_model(model, str(beside.absolute().parent))
        except Exception:
            if _identity(path) == before:
                raise
        else:
            if not files or _identity(path) == before:
                return model
    raise OSError("another process keeps replacing it")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_ino, status.st_ctime_ns
