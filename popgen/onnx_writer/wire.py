"""Protobuf's wire format. Framing by hand lets weights stream, and spares an export the import of protobuf."""

from __future__ import annotations

import struct

from popgen.errors import PopgenError

_SMALL = [bytes([number]) for number in range(128)]


def varint(number: int) -> bytes:
    if 0 <= number < 128:
        return _SMALL[number]
    number &= 2**64 - 1
    encoded = bytearray()
    while number >= 128:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def integer(field: int, number: int) -> bytes:
    return varint(field << 3) + varint(number)


def real(field: int, number: float) -> bytes:
    """A float32."""
    return varint(field << 3 | 5) + struct.pack("<f", number)


def header(field: int, length: int) -> bytes:
    """What precedes `length` bytes of a string or a message."""
    return varint(field << 3 | 2) + varint(length)


def message(field: int, content: bytes) -> bytes:
    length = len(content)
    if field < 16 and length < 128:
        return b"%c%c%b" % (field << 3 | 2, length, content)
    return header(field, length) + content


def check_name(name: str, role: str) -> None:
    """Refuse a name that a runtime could not be asked for. ONNX holds UTF-8, and C interfaces end a name at NUL."""
    if odd := [character for character in name if character == "\0" or "\ud800" <= character <= "\udfff"]:
        raise PopgenError(f"{role} is {name!r}, but a name in ONNX cannot hold {odd[0]!r}: choose another")


def text(field: int, content: str) -> bytes:
    """A lone surrogate, which UTF-8 cannot hold, is written as its escape."""
    return message(field, content.encode("utf-8", "backslashreplace"))


def entry(field: int, key: str, value: str) -> bytes:
    """ONNX's `StringStringEntryProto`."""
    return message(field, text(1, key) + text(2, value))
