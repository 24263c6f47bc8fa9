"""Spells names, types and literals in C++."""

from __future__ import annotations

import functools
import math
import re
from typing import Any

from popgen.codegen.types import SIZE, Type
from popgen.ir.dtypes import DType

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete do
    double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast
    requires return short signed sizeof static static_assert static_cast struct switch template this thread_local throw
    true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_MACROS = "alloca assert errno i386 linux major minor offsetof stderr stdin stdout unix"
_RESERVED = frozenset(f"{_KEYWORDS} {_MACROS}".split())
# The namespaces that generated code names.
_NAMESPACES = frozenset({"builtin", "custom", "op", "popgen", "rt", "sizes", "std"})

_TYPES = {
    "tensor": "Value",
    "size": "Size",
    "truth": "Truth",
    "int": "Int",
    "float": "double",
    "bool": "bool",
    "string": "std::string",
    "dtype": "DType",
    "scalar": "Scalar",
    "none": "None",
    "never": "None",
    "graph": "Subgraph",
}
_TEMPLATES = {"list": "List", "optional": "std::optional", "tuple": "std::tuple"}
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_ESCAPES = {byte: f"\\{byte:03o}" for byte in (*range(32), *range(127, 256))}
_ESCAPES |= {ord('"'): '\\"', ord("\\"): "\\\\", ord("\n"): "\\n", ord("\t"): "\\t"}


@functools.cache
def identifier(name: str) -> str:
    """Our types and nearly all macros start with a capital. Distinct names stay distinct."""
    stem = name.rstrip("_")
    return f"{name}_" if stem in _RESERVED or (stem[:1].isupper() and len(stem) > 2) else name


@functools.cache
def namespace(unit: str) -> str:
    parts = (re.sub(r"\W|^(?=\d)", "_", part) for part in unit.split("/"))
    return "::".join(f"{part}_" if part.rstrip("_") in _NAMESPACES else identifier(part) for part in parts)


@functools.lru_cache(maxsize=1024)
def type_name(type_: Type) -> str:
    if type_.name == "list" and type_.item == SIZE:
        return "Shape"
    if type_.name in _TEMPLATES:
        return f"{_TEMPLATES[type_.name]}<{', '.join(map(type_name, type_.args))}>"
    return _TYPES[type_.name]


def is_light(type_: Type) -> bool:
    """Whether a copy costs no more than a reference."""
    return is_light(type_.item) if type_.name == "optional" else type_.name not in ("list", "tuple", "string")


@functools.lru_cache(maxsize=1024)
def read_only(type_: Type) -> str:
    """The type of a parameter that is never assigned."""
    return type_name(type_) if is_light(type_) else f"const {type_name(type_)}&"


@functools.lru_cache(maxsize=1024)
def quoted(text: str) -> str:
    """An octal escape ends after three digits, where a hexadecimal one would swallow the next letter."""
    body = text.encode(errors="backslashreplace").decode("latin-1").translate(_ESCAPES)
    body = re.sub(r"(?<=\?)\?", r"\\?", body)  # Two question marks start a trigraph.
    return f'"{body}"'


def comment(text: str) -> str:
    """A backslash at the end of a comment would make the next line part of it."""
    line = _CONTROLS.sub(" ", text).rstrip()
    return f"// {line} //" if line.endswith(("\\", "??/")) else f"// {line}".rstrip()


def literal(value: Any) -> str:
    if type(value) is int:
        return "INT64_MIN" if value == -(2**63) else str(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, DType):
        return f"DType::{identifier(value.name)}"
    if isinstance(value, float):
        sign = "-" if math.copysign(1, value) < 0 else ""
        return repr(value) if math.isfinite(value) else f"{sign}rt::{abs(value)}"
    if isinstance(value, complex):
        return f"Complex{{{literal(value.real)}, {literal(value.imag)}}}"
    if isinstance(value, str):
        return f"std::string({quoted(value)}, {len(value.encode())})" if "\0" in value else quoted(value)
    if isinstance(value, list | tuple):
        return f"{{{', '.join(map(literal, value))}}}"
    return "std::nullopt"
