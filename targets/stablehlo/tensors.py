"""Writes stored tensors piece by piece, so that no weight is ever copied whole."""

from __future__ import annotations

import binascii
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy

from popgen.targets import DType, Value

from .elements import ELEMENTS
from .printer import Operand, Printer, tensor_type

_PIECE = 2**16  # Elements
_LONGEST_LIST = 8


def _pieces(value: Value) -> Iterator[memoryview]:
    """The bytes in row-major, little-endian order."""
    words = value.array().view(f"u{value.dtype.bits // 8}")
    flags = ("external_loop", "buffered", "zerosize_ok")
    for piece in numpy.nditer(words, flags, order="C", buffersize=_PIECE, op_dtypes=[words.dtype.newbyteorder("<")]):
        yield numpy.ascontiguousarray(piece).data


def _literal(value: Value) -> str | None:
    """Decimal text for the few numbers that a person may want to read."""
    array = value.array()
    if array.size == 0:
        return ""
    if array.ndim > 1 or array.size > _LONGEST_LIST or not all(map(math.isfinite, array.flat)):
        return None
    numbers = array.reshape(-1).tolist()
    texts = [numpy.format_float_scientific(x, trim="0") if isinstance(x, float) else str(x).lower() for x in numbers]
    return f"[{', '.join(texts)}]" if array.ndim else texts[0]


def constant(out: Printer, value: Value) -> Operand:
    kind = tensor_type(value.dtype, value.shape)
    if (literal := _literal(value)) is not None:
        return out.one("constant", [], kind, f"value = dense<{literal}> : {kind}")
    # Releases of MLIR differ in how they pack bools in hexadecimal, so those are stored as bytes.
    (stored,) = out.fresh([tensor_type(DType.int8, value.shape) if value.dtype == DType.bool else kind])
    out.line(f'{stored.name} = "stablehlo.constant"() {{value = dense<"0x', end="")
    out.file.writelines(map(binascii.hexlify, _pieces(value)))
    out.file.write(f'"> : {stored.type}}} : () -> {stored.type}\n'.encode())
    return out.one("convert", [stored], kind) if value.dtype == DType.bool else stored


def write_safetensors(weights: Sequence[Value], path: Path) -> None:
    """The `safetensors` package takes only contiguous arrays, and copies them all before it writes one."""
    header, offset = {}, 0
    weights = sorted(weights, key=lambda value: -value.dtype.bits)  # So each is aligned.
    for value in weights:
        code, end = ELEMENTS[value.dtype].safetensors, offset + value.array().nbytes
        header[value.name] = {"dtype": code, "shape": list(value.shape), "data_offsets": [offset, end]}
        offset = end
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for value in weights:
            file.writelines(_pieces(value))
