"""The C++ text of each primitive, by its id. Most are the function of that name in `popgen/runtime.h`."""

from __future__ import annotations

import functools

from popgen.codegen.cpp.syntax import type_name
from popgen.codegen.primitives import REAL_FUNCTIONS, REAL_FUNCTIONS_OF_TWO, REWRITING, SPECIFIED
from popgen.codegen.tree import Function, Primitive, Var

_RING = {"add": "+", "sub": "-", "mul": "*"}
_ORDER = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}

# Primitives that are an operator of C++. `Int` and `Size` check for overflow themselves.
BINARY = {f"{kind}_{name}": symbol for kind in ("int", "size", "float") for name, symbol in _RING.items()}
BINARY |= {f"{kind}_{name}": symbol for kind in ("int", "float") for name, symbol in _ORDER.items()}
BINARY |= {"string_add": "+", "equal": "==", "not_equal": "!=", "truth_and": "*"}
BINARY |= {"identical_sizes": "==", "identical_shapes": "==", "is_same": "=="}
UNARY = {"int_neg": "-", "size_neg": "-", "float_neg": "-", "not": "!"}
# Those that are an operator with one fixed operand.
WITH_CONSTANT = {"truth_not": ("1", "-", None), "provably": (None, "==", "1"), "possibly": (None, "!=", "0")}
# The operator of each comparison's negation. With NaN, floats have none for `<`.
OPPOSITES = {"equal": "!=", "not_equal": "==", "provably": "!=", "possibly": "=="}
OPPOSITES |= {"int_less": ">=", "int_less_equal": ">", "int_greater": "<=", "int_greater_equal": "<"}
# Those that only state a type.
IDENTITIES = frozenset({"int", "float", "list", "cstr", "tensor_list"})
METHODS = frozenset({"rank", "shape", "dtype", "is_fixed"})

_CALLS = {
    **{f"scalar_{name}": f'rt::scalar_arithmetic("{symbol}", {{0}}, {{1}})' for name, symbol in _RING.items()},
    **{f"math_{name}": f'rt::real_function("{name}", {{0}})' for name in REAL_FUNCTIONS},
    **{f"math_{name}": f'rt::real_function("{name}", {{0}}, {{1}})' for name in REAL_FUNCTIONS_OF_TWO},
    **{f"size_{name}": f"sizes::{name}({{0}}, {{1}})" for name in ("floordiv", "mod", "less", "less_equal", "equal")},
    "size_min": "sizes::minimum({0}, {1})",
    "size_max": "sizes::maximum({0}, {1})",
    "size_greater": "sizes::less({1}, {0})",
    "size_greater_equal": "sizes::less_equal({1}, {0})",
    "scalar_neg": 'rt::scalar_arithmetic("*", -1, {0})',
    "float_pow": 'rt::real_function("pow", {0}, {1})',
    "list_add": "rt::concatenated({0}, {1})",
    "contains": "rt::contains({1}, {0})",
    "count": "rt::count_of({0}, {1})",
    "category": "Int(static_cast<int>(category({0})))",
    "holds_for_example": "(example_of({0}) == 1)",
    "fails_for_example": "(example_of({0}) == 0)",
    "data_of": "List<Scalar>(*{0}->data)",
    "real_part": "Scalar({0}).real()",
    "whole_part": "Int(Scalar({0}).integer())",
    "fixed": "Int(Size({0}).fixed())",
    "low_of": "Int(bounds({0}).low)",
    "high_of": "Int(bounds({0}).high)",
    "example_of": "std::optional<Int>(example_of({0}))",
    "bounded_size": "rt::bounded_size(ir, {0}, {1}, {2})",
    "is_natural": "sizes::is_natural({0})",
    "bits": "Int(rt::bits({0}))",
    "tensor_long": "ir.tensor({0}, DType::int64)",
    "size_as_ir": "ir.tensor({0}, DType::int64)",
    "write": "rt::write(ir, {0}, {1})",
    "open_graph": "rt::open_graph(ir)",
    "close_graph": "rt::close_graph(ir, {0})",
    "join_branches": "rt::join_branches(ir, {0}, {1}, {2})",
}


@functools.cache
def takes_builder(primitive: Primitive) -> bool:
    return primitive.id != "operand" and (primitive.python.startswith("ir.") or "(ir" in primitive.python)


def _declared(row: Primitive) -> Function:
    parameters = tuple(Var(type_, "") for type_ in row.parameters)
    return Function(row.id, "", parameters, row.result, (), takes_builder=takes_builder(row))


# No header has the functions of the prelude, so a file declares those that it calls. They belong to no unit.
DECLARED = {name: _declared(row) for name, row in SPECIFIED.items()}


@functools.cache
def call_format(primitive: Primitive) -> str:
    """A format string over the arguments."""
    if primitive.id in _CALLS:
        return _CALLS[primitive.id]
    if primitive.id == "operand":
        return f"rt::operand<{type_name(primitive.result)}>({{0}}, {{1}})"
    if primitive.python.startswith("ir.") and primitive.id not in REWRITING:
        return primitive.python
    builder = ["ir"] if takes_builder(primitive) else []
    arguments = [f"{{{position}}}" for position in range(len(primitive.parameters))]
    return f"rt::{primitive.id}({', '.join(builder + arguments)})"
