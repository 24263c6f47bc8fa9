"""Writes a prepared program as an ONNX model."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO

from popgen import _files
from popgen._version import __version__
from popgen.errors import PopgenError
from popgen.ir.graph import Program, Value, Weight
from popgen.onnx_writer import tensors, wire
from popgen.onnx_writer.graphs import GraphEncoder
from popgen.passes.derived import fixed_shape, has_data

__all__ = ["save"]

# Protobuf reads no longer message.
MAX_BYTES = 2**31 - 1
# Shape inference reads small tensors, so they stay in the model.
_INLINE_BYTES = 1024
_PAGE = 4096
# The first opset that needs each version of ONNX's format. Version 10 brought the metadata of nodes.
_IR_VERSIONS = {17: 8, 19: 9, 21: 10, 23: 11, 24: 12, 25: 13, 28: 14}
_METADATA_VERSION = 10

# Bytes, or a weight that stands for its data.
_Pieces = list[bytes | Weight]


def save(
    program: Program,
    f: str | os.PathLike[str] | IO[bytes],
    opset: int = 20,
    external_data: bool | None = None,
    progress: Callable[[int, int], None] | None = None,
    defaults: Mapping[str, tensors.Array] | None = None,
    data_suffix: str = ".data",
) -> None:
    """Write to a path or a binary file. `progress` is told the bytes written so far, and their total.

    Weights go to `<path>.data` if `external_data` is true, or if it is None and the model would pass 2 GB. Where
    the path is a symbolic link, both files are named after the file that it points to. `defaults` has the
    data of the inputs that may be left out.
    """
    encoder = GraphEncoder(program, opset)
    graph = encoder.main_graph()
    weights = list(filter(has_data, program.weights.values()))
    for port in program.graph.inputs:
        if defaults and port.name in defaults:
            weights.append(Weight(Value(port.dtype, list(defaults[port.name].shape)), defaults[port.name]))
            encoder.names[weights[-1].value] = port.name
    path = Path(f) if isinstance(f, str | os.PathLike) else None
    model, data = _layout(weights, encoder, graph, None)
    too_large = _length(model) > MAX_BYTES
    if too_large and external_data is False:
        raise PopgenError("the model is larger than 2 GB, which is ONNX's limit for one file: allow `external_data`")
    data_name = ""
    if too_large or external_data:
        if path is None:
            raise PopgenError("weights can be stored beside the model only if it is saved to a path, not a file object")
        data_name = f"{_files.resolved(path).name}{data_suffix}"
        wire.check_name(data_name, "the name of the file of weights")
        model, data = _layout(weights, encoder, graph, data_name)
        if _length(model) > MAX_BYTES:
            raise PopgenError("the graph is larger than 2 GB even without its weights, which is ONNX's limit")
    written, total = 0, _length(model) + _length(data)

    def stream(pieces: _Pieces, is_counted: bool) -> Iterator[bytes | memoryview]:
        nonlocal written
        for piece in pieces:
            yield from [piece] if isinstance(piece, bytes) else tensors.weight_chunks(piece)
            if progress and is_counted:
                written += _length([piece])
                progress(written, total)

    def content(pieces: _Pieces, is_counted: bool = True) -> _files.Content:
        return _files.Content(stream(pieces, is_counted), _length(pieces))

    def referring_to(location: str) -> _files.Content:
        return (
            content(model) if location == data_name else content(_layout(weights, encoder, graph, location)[0], False)
        )

    if not isinstance(f, str | os.PathLike):
        try:
            for chunk in content(model).chunks:
                _write_all(f, memoryview(chunk))
        except OSError as error:
            raise PopgenError(f"cannot write the model: {error.strerror or error}") from error
    elif data:
        _files.write_pair(Path(f), referring_to, data_name, content(data))
    else:
        _files.write_file(Path(f), content(model))


def _write_all(file: IO[bytes], chunk: memoryview) -> None:
    """An unbuffered file may take only a part."""
    while chunk:
        taken: int | None = file.write(chunk)
        chunk = chunk[len(chunk) if taken is None else taken :]


def _length(pieces: _Pieces) -> int:
    return sum(len(piece) if isinstance(piece, bytes) else tensors.byte_count(piece.value) for piece in pieces)


def _layout(
    weights: list[Weight], encoder: GraphEncoder, graph: bytes, data_file: str | None
) -> tuple[_Pieces, _Pieces]:
    """The contents of the model's file, and of the file of its weights."""
    body: _Pieces = [graph]
    data: _Pieces = []
    offset = 0
    for weight in weights:
        value, length = weight.value, tensors.byte_count(weight.value)
        head = tensors.description(encoder.names[value], value.dtype, fixed_shape(value))
        if data_file and length > _INLINE_BYTES:
            padding = -offset % _PAGE  # A runtime can map aligned tensors into memory.
            body.append(wire.message(5, head + tensors.location(data_file, offset + padding, length)))
            data += [bytes(padding), weight]
            offset += padding + length
        else:
            head += wire.header(9, length)
            body += [wire.header(5, len(head) + length) + head, weight]
    version = max((version for first, version in _IR_VERSIONS.items() if first <= encoder.domains[""]), default=8)
    version = max(version, _METADATA_VERSION) if encoder.has_metadata else version
    start = wire.integer(1, version) + wire.text(2, "popgen") + wire.text(3, __version__)
    start += wire.header(7, _length(body))
    imports = [wire.message(8, wire.text(1, name) + wire.integer(2, since)) for name, since in encoder.domains.items()]
    return [start, *body, *imports], data
