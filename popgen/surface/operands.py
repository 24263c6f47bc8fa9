"""Checks the Python arguments of an operator against its signature."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from popgen.generated.operators import OPERATORS
from popgen.ir.graph import Value
from popgen.ir.signature import Operand
from popgen.ir.sizes import Sym
from popgen.surface.arrays import ir_type
from popgen.surface.graphs import BuildError

_TYPES: dict[str, tuple[type, ...]] = {
    "tensor": (Value, bool, int, float, complex, Sym),
    "int": (int,),
    "size": (int, Sym),
    "float": (int, float),
    "bool": (bool,),
    "string": (str,),
}


def bound(
    operator: str, arguments: Sequence[Any], keywords: Mapping[str, Any], operand: Callable[[Any], Any]
) -> list[Any]:
    """An argument for each parameter, in order. `operand` gives the values of the tensors in an argument."""
    signature = OPERATORS[operator]
    parameters = {one.name: one for one in (*signature.inputs, *signature.attributes)}
    given = dict(zip(parameters, arguments, strict=False))
    if len(arguments) > len(parameters) or not set(keywords) <= set(parameters) - set(given):
        raise BuildError(f"{operator}: its arguments are {', '.join(parameters)}, each given once")
    given |= keywords
    return [_argument(operator, one, given.get(name, one.default), operand) for name, one in parameters.items()]


def _argument(operator: str, parameter: Operand, given: Any, operand: Callable[[Any], Any]) -> Any:
    if given is None:
        if not parameter.optional:
            raise BuildError(f"{operator}: `{parameter.name}` is missing")
        return None
    if parameter.kind == "dtype":
        return ir_type(given)
    kind, is_list = parameter.kind.removesuffix("s"), parameter.variadic or parameter.kind.endswith("s")
    plain = kind != "tensor" and isinstance(given, numpy.ndarray)
    value = operand(given.tolist() if plain else given)
    items = value if isinstance(value, list) else [value]
    if isinstance(value, list) != is_list or not all(type(item) in _TYPES[kind] for item in items):
        raise BuildError(f"{operator}: `{parameter.name}` must be {'a list of ' * is_list}{kind}, not {given!r}")
    items = [float(item) for item in items] if kind == "float" else items
    return items if is_list else items[0]
