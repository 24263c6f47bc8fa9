"""The C++ text of each primitive, by its id. Most are the function of that name in `popgen::rt`."""

from __future__ import annotations

import functools

from popgen.codegen.cpp.syntax import type_name
from popgen.codegen.primitives import NODES, PRIMITIVES, PYTHON_ONLY, REAL_FUNCTIONS, REAL_FUNCTIONS_OF_TWO, REWRITING
from popgen.codegen.tree import Function, Primitive, Var
from popgen.codegen.types import ANY, Type

_RING = {"add": "+", "sub": "-", "mul": "*"}
_ORDER = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_OF_SIZES = ("floordiv", "mod", "less", "less_equal", "equal", "broadcast")

# Primitives that are an operator of C++. `Int` and `Size` check for overflow themselves.
BINARY = {f"{kind}_{name}": symbol for kind in ("int", "size", "float") for name, symbol in _RING.items()}
BINARY |= {f"{kind}_{name}": symbol for kind in ("int", "float") for name, symbol in _ORDER.items()}
BINARY |= {"string_add": "+", "equal": "==", "not_equal": "!=", "truth_and": "*", "float_quotient": "/"}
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
# Those that `popgen/runtime.h` takes from the namespace `popgen`.
_BORROWED = (
    "scalar_type",
    "int_floordiv",
    "int_mod",
    "join",
    "exact_text",
    "exact_sum",
    "exact_difference",
    "exact_product",
)

_CALLS = {
    **{f"math_{name}": f'rt::real_function("{name}", {{0}})' for name in REAL_FUNCTIONS},
    **{f"math_{name}": f'rt::real_function("{name}", {{0}}, {{1}})' for name in REAL_FUNCTIONS_OF_TWO},
    **{f"size_{name}": f"sizes::{name}({{0}}, {{1}})" for name in _OF_SIZES},
    **{name: f"Scalar({{0}}).{name}()" for name in ("is_value", "is_symbolic", "is_integral")},
    # As in Python, the first operand wins unless the second is strictly beyond it.
    **{f"int_{name}": f"std::{name}<Int>({{0}}, {{1}})" for name in ("min", "max")},
    **{f"float_{name}": f"std::{name}<double>({{0}}, {{1}})" for name in ("min", "max")},
    "size_min": "sizes::minimum({0}, {1})",
    "size_max": "sizes::maximum({0}, {1})",
    "size_greater": "sizes::less({1}, {0})",
    "size_greater_equal": "sizes::less_equal({1}, {0})",
    "float_pow": 'rt::real_function("pow", {0}, {1})',
    "whole_of": "Int(std::int64_t({0}))",
    "complex_of": "Scalar(Complex{{{0}, {1}}})",
    "list_add": "rt::concatenated({0}, {1})",
    "contains": "rt::contains({1}, {0})",
    "count": "rt::count_of({0}, {1})",
    "category": "Int(static_cast<int>(category({0})))",
    "holds_for_example": "(example_of({0}) == 1)",
    "fails_for_example": "(example_of({0}) == 0)",
    "is_reached": "ir.is_reached",
    "data_of": "List<Scalar>(*Value({0})->data)",
    "has_elements": "Value({0})->data.has_value()",
    "is_weak": "Value({0})->weak",
    "sizes_held": 'rt::operand<Shape>({0}, "values")',
    "set_differentiating": "ir.differentiating = {0}",
    "make_weak": "({0})->weak = true",
    "set_source": "({0}).sym()->atom()->source = {1}",
    "set_axis": "({0}).sym()->atom()->axis = Int({1}).value()",
    "has_source": "({0}).sym()->atom()->source.has_value()",
    "proof_of": "({0}).sym()->proofs[{1}]",
    "set_proof": "({0}).sym()->proofs[{1}] = {2}",
    "effort_left": "({0}).sym()->table->effort",
    "set_effort": "({0}).sym()->table->effort = {1}",
    "proved": "sizes::proved({0}, {1})",
    "results_of": "Subgraph({0})->outputs",
    "tensor_part": "Scalar({0}).value()",
    "has_two_parts": "(Scalar({0}).tag() == Scalar::Tag::complex)",
    "weak_constant": "ir.constant({0}, {1}, {{}}, true)",
    "size_part": "Scalar({0}).size()",
    "imaginary_part": "Scalar({0}).imag()",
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
    "close_graph": "(&ir.close_graph({0}))",
    "join_branches": "ir.join_branches({0}, *{1}, *{2})",
}


@functools.cache
def is_generic(type_: Type) -> bool:
    return type_ == ANY or any(map(is_generic, type_.args))


def _node_format(primitive: Primitive) -> str:
    operator, names = NODES[primitive.id]
    attributes = []
    for place, (name, type_) in enumerate(zip(names, primitive.parameters[3:], strict=True), 3):
        value = f"*{{{place}}}" if type_.name == "graph" else f"{type_name(type_)}({{{place}}})"
        attributes.append('{{"' + name + '", ' + value + "}}")
    given = "{{" + ", ".join(attributes) + "}}"
    return f'ir.emit("{operator}", {{0}}, {given}, {{1}}, ' + "[&] {{ return List<Shape>({2}); }})"


@functools.cache
def call_format(primitive: Primitive) -> str:
    """A format string over the arguments."""
    if primitive.id in _CALLS:
        return _CALLS[primitive.id]
    if primitive.id in NODES:
        return _node_format(primitive)
    if primitive.id == "operand":
        return f"rt::operand<{type_name(primitive.result)}>({{0}}, {{1}})"
    if primitive.python.startswith("ir.") and primitive.id not in REWRITING:
        return primitive.python
    builder = ["ir"] if primitive.uses_builder else []
    arguments = [f"{{{position}}}" for position in range(len(primitive.parameters))]
    return f"rt::{primitive.id}({', '.join(builder + arguments)})"


def declared() -> list[Function]:
    """The function of each row that has one of its own, by hand or from the prelude. Templates are in `lists.h`."""
    others = {*BINARY, *UNARY, *WITH_CONSTANT, *IDENTITIES, *METHODS, *PYTHON_ONLY, *_BORROWED}
    return [
        Function(row.id, "", tuple(Var(one, "") for one in row.parameters), row.result, (), (), row.uses_builder)
        for rows in PRIMITIVES.values()
        for row in rows
        if row.id not in others and call_format(row).startswith(f"rt::{row.id}(")
        if not any(map(is_generic, row.parameters))
    ]
