"""The table of the language's built-in operations.

A row is: the name that specs call it by, a unique id, the signature, the effect, and the Python text. In that text
`rt` is `popgen.ir.runtime`, `sym` is `popgen.ir.sizes` and `ir` the builder. In place of a text, `SPEC` says that
`op_specs/prelude/` defines the row, and `SPEC_ON_IR` that it needs the builder too. The first row of a name that fits
wins.
"""

from __future__ import annotations

from collections import defaultdict

from popgen.codegen.tree import Effect, Primitive
from popgen.codegen.types import parse_type

PURE, ORDERED, BUILDS = Effect
SPEC, SPEC_ON_IR = "<spec>", "<spec on ir>"

_ORDER = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
_RING = {"+": "add", "-": "sub", "*": "mul"}
_DTYPE_TESTS = ("is_floating", "is_integer", "is_complex")
_SCALAR_TESTS = {"is_value": "Value", "is_symbolic": "sym.Sym", "is_integral": "int", "has_two_parts": "complex"}
REAL_FUNCTIONS = (
    *("sqrt", "exp", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc", "fabs"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
REAL_FUNCTIONS_OF_TWO = ("pow", "atan2", "copysign", "fmod")

_ROWS: list[tuple[str, str, str, Effect, str]] = [
    # Arithmetic
    *((s, f"int_{n}", "int, int -> int", ORDERED, f"rt.fits({{0}} {s} {{1}})") for s, n in _RING.items()),
    *((s, f"size_{n}", "size, size -> size", ORDERED, f"rt.fits({{0}} {s} {{1}})") for s, n in _RING.items()),
    *((s, f"float_{n}", "float, float -> float", PURE, f"{{0}} {s} {{1}}") for s, n in _RING.items()),
    ("+", "string_add", "string, string -> string", PURE, "{0} + {1}"),
    ("+", "list_add", "T[], T[] -> T[]", PURE, "{0} + {1}"),
    ("*", "repeated", "T[], int -> T[]", ORDERED, "rt.repeated({0}, {1})"),
    *((s, f"scalar_{n}", "scalar, scalar -> scalar", ORDERED, SPEC) for s, n in _RING.items()),
    ("/", "float_div", "float, float -> float", PURE, SPEC),
    ("//", "int_floordiv", "int, int -> int", ORDERED, "rt.int_floordiv({0}, {1})"),
    ("//", "size_floordiv", "size, size -> size", ORDERED, "sym.floordiv({0}, {1})"),
    ("%", "int_mod", "int, int -> int", ORDERED, "rt.int_mod({0}, {1})"),
    ("%", "size_mod", "size, size -> size", ORDERED, "sym.mod({0}, {1})"),
    ("**", "int_pow", "int, int -> int", ORDERED, SPEC),
    ("**", "float_pow", "float, float -> float", ORDERED, 'rt.real_function("pow", {0}, {1})'),
    ("negate", "int_neg", "int -> int", ORDERED, "rt.fits(-{0})"),
    ("negate", "size_neg", "size -> size", ORDERED, "rt.fits(-{0})"),
    ("negate", "float_neg", "float -> float", PURE, "-{0}"),
    ("negate", "scalar_neg", "scalar -> scalar", ORDERED, SPEC),
    ("abs", "int_abs", "int -> int", ORDERED, "rt.fits(abs({0}))"),
    ("abs", "size_abs", "size -> size", ORDERED, SPEC),
    ("abs", "float_abs", "float -> float", PURE, "abs({0})"),
    ("min", "int_min", "int, int -> int", PURE, "min({0}, {1})"),
    ("min", "size_min", "size, size -> size", ORDERED, "sym.minimum({0}, {1})"),
    ("min", "float_min", "float, float -> float", PURE, "min({0}, {1})"),
    ("min", "int_least", "int[] -> int", ORDERED, SPEC),
    ("min", "size_least", "size[] -> size", ORDERED, SPEC),
    ("max", "int_max", "int, int -> int", PURE, "max({0}, {1})"),
    ("max", "size_max", "size, size -> size", ORDERED, "sym.maximum({0}, {1})"),
    ("max", "float_max", "float, float -> float", PURE, "max({0}, {1})"),
    ("max", "int_greatest", "int[] -> int", ORDERED, SPEC),
    ("max", "size_greatest", "size[] -> size", ORDERED, SPEC),
    *(("sum", f"{t}_total", f"{t}[] -> {t}", ORDERED, SPEC) for t in ("int", "size")),
    ("sum", "float_total", "float[] -> float", PURE, SPEC),
    *(("prod", f"{t}_product", f"{t}[] -> {t}", ORDERED, SPEC) for t in ("int", "size")),
    ("prod", "float_product", "float[] -> float", PURE, SPEC),
    ("int", "int", "int -> int", PURE, "{0}"),
    ("int", "truncate", "float -> int", ORDERED, SPEC),
    ("float", "float", "float -> float", PURE, "{0}"),
    ("round", "round_even", "float -> int", ORDERED, SPEC),
    ("floor", "floor", "float -> int", ORDERED, SPEC),
    ("ceil", "ceil", "float -> int", ORDERED, SPEC),
    *((n, n, "float -> bool", PURE, f"math.{n}({{0}})") for n in ("isnan", "isinf", "isfinite")),
    *((n, f"math_{n}", "float -> float", ORDERED, f'rt.real_function("{n}", {{0}})') for n in REAL_FUNCTIONS),
    *(
        (n, f"math_{n}", "float, float -> float", ORDERED, f'rt.real_function("{n}", {{0}}, {{1}})')
        for n in REAL_FUNCTIONS_OF_TWO
    ),
    # Comparisons and logic
    *(
        (s, f"{t}_{n}", f"{t}, {t} -> bool", PURE, f"{{0}} {s} {{1}}")
        for t in ("int", "float")
        for s, n in _ORDER.items()
    ),
    ("<", "size_less", "size, size -> truth", ORDERED, "sym.less({0}, {1})"),
    ("<=", "size_less_equal", "size, size -> truth", ORDERED, "sym.less_equal({0}, {1})"),
    (">", "size_greater", "size, size -> truth", ORDERED, "sym.less({1}, {0})"),
    (">=", "size_greater_equal", "size, size -> truth", ORDERED, "sym.less_equal({1}, {0})"),
    ("same", "equal", "T, T -> bool", PURE, "{0} == {1}"),
    ("differ", "not_equal", "T, T -> bool", PURE, "{0} != {1}"),
    ("==", "size_equal", "size, size -> truth", ORDERED, "sym.equal({0}, {1})"),
    ("==", "shapes_equal", "size[], size[] -> truth", ORDERED, SPEC),
    ("is", "is_same", "tensor?, tensor? -> bool", PURE, "{0} is {1}"),
    ("in", "contains", "T, T[] -> bool", PURE, "{0} in {1}"),
    ("is_none", "is_none", "T -> bool", PURE, "{0} is None"),
    ("not", "not", "bool -> bool", PURE, "not {0}"),
    ("not", "truth_not", "truth -> truth", ORDERED, "1 - {0}"),
    ("and", "truth_and", "truth, truth -> truth", ORDERED, "{0} * {1}"),
    ("or", "truth_or", "truth, truth -> truth", ORDERED, SPEC),
    ("select", "select", "truth, size, size -> size", ORDERED, SPEC),
    ("any", "any", "bool[] -> bool", PURE, "any({0})"),
    ("any", "truth_any", "truth[] -> truth", ORDERED, SPEC),
    ("all", "all", "bool[] -> bool", PURE, "all({0})"),
    ("all", "truth_all", "truth[] -> truth", ORDERED, SPEC),
    ("provably", "provably", "truth -> bool", PURE, "{0} == 1"),
    ("possibly", "possibly", "truth -> bool", PURE, "{0} != 0"),
    ("identical", "identical_sizes", "size, size -> bool", PURE, "{0} == {1}"),
    ("identical", "identical_shapes", "size[], size[] -> bool", PURE, "{0} == {1}"),
    ("guard", "guard", "truth, string -> bool", BUILDS, SPEC_ON_IR),
    ("assume", "assume", "truth, string -> none", BUILDS, SPEC_ON_IR),
    # Lists and strings
    ("len", "len", "T[] -> int", PURE, "len({0})"),
    ("list", "list", "T[] -> T[]", PURE, "{0}"),
    ("characters", "characters", "string -> string[]", PURE, "list({0})"),
    ("join", "join", "string, string[] -> string", PURE, "{0}.join({1})"),
    ("at", "at", "T[], int -> T", ORDERED, "rt.at({0}, {1})"),
    ("replaced", "replaced", "T[], int, T -> T[]", ORDERED, "rt.replaced({0}, {1}, {2})"),
    ("inserted", "inserted", "T[], int, T -> T[]", PURE, "rt.inserted({0}, {1}, {2})"),
    ("sliced", "sliced", "T[], int?, int?, int -> T[]", ORDERED, "rt.sliced({0}, {1}, {2}, {3})"),
    ("range", "int_range", "int, int, int -> int[]", ORDERED, "rt.int_range({0}, {1}, {2})"),
    ("reversed", "reversed", "T[] -> T[]", PURE, "{0}[::-1]"),
    ("sorted", "sorted", "int[] -> int[]", PURE, "sorted({0})"),
    ("index", "index_of", "T[], T -> int", ORDERED, "rt.index_of({0}, {1})"),
    ("count", "count", "T[], T -> int", PURE, "{0}.count({1})"),
    ("of_length", "of_length", "T[], int -> T[]", ORDERED, "rt.of_length({0}, {1})"),
    ("present", "present", "T? -> T", ORDERED, "rt.present({0})"),
    ("text", "text", "T -> string", PURE, "rt.text({0})"),
    # Tensors and dtypes
    ("rank", "rank", "tensor -> int", PURE, "len({0}.shape)"),
    ("bits", "bits", "dtype -> int", PURE, "{0}.bits"),
    ("tensor_shape", "shape", "tensor -> size[]", PURE, "{0}.shape"),
    ("scalar_type", "dtype", "tensor -> dtype", PURE, "{0}.dtype"),
    ("scalar_type", "scalar_type", "scalar -> dtype", PURE, "rt.scalar_type({0})"),
    ("tensor_type", "tensor_type", "tensor -> (dtype size[])", PURE, SPEC),
    ("tensor_list", "tensor_list", "tensor[] -> tensor[]", PURE, "{0}"),
    ("tensor_list", "present_tensors", "tensor?[] -> tensor[]", ORDERED, SPEC),
    ("tensor_long", "tensor_long", "scalar -> tensor", BUILDS, "ir.tensor({0}, DType.int64)"),
    ("constant", "tensor", "scalar, dtype -> tensor", BUILDS, "ir.tensor({0}, {1})"),
    ("constant", "int_constants", "int[], dtype -> tensor", BUILDS, SPEC_ON_IR),
    ("constant", "float_constants", "float[], dtype -> tensor", BUILDS, SPEC_ON_IR),
    ("as_ir", "as_ir", "size[] -> tensor", BUILDS, SPEC_ON_IR),
    ("as_ir", "size_as_ir", "size -> tensor", BUILDS, "ir.tensor({0}, DType.int64)"),
    ("as_size", "as_size", "scalar, bool -> size", BUILDS, SPEC_ON_IR),
    ("as_scalar", "as_scalar", "tensor -> scalar", BUILDS, "ir.wrap({0})"),
    ("alpha", "alpha", "tensor, scalar -> tensor", BUILDS, SPEC_ON_IR),
    ("with_shape", "with_shape", "tensor, size[] -> tensor", BUILDS, SPEC_ON_IR),
    ("unknown_size", "unknown_size", " -> size", ORDERED, 'ir.symbol("")'),
    ("broadcast_shapes", "broadcast_shapes", "size[][] -> size[]", ORDERED, SPEC),
    ("dimension", "dimension", "int, int -> int", ORDERED, SPEC),
    ("dimension_list", "dimension_list", "int, int[]? -> int[]", ORDERED, SPEC),
    ("reduction", "reduction", "int -> string", ORDERED, SPEC),
    ("cint", "cint", "scalar -> int", ORDERED, SPEC),
    ("clong", "clong", "scalar -> int", ORDERED, SPEC),
    ("cfloat", "cfloat", "scalar -> float", ORDERED, SPEC),
    ("cstr", "cstr", "string -> string", PURE, "{0}"),
    ("clong_list", "clong_list", "scalar[] -> int[]", ORDERED, SPEC),
    ("is_constant", "is_constant", "scalar -> bool", PURE, SPEC),
    ("has_elements", "has_elements", "tensor -> bool", PURE, "{0}.data is not None"),
    ("elements", "elements", "tensor -> int[]", ORDERED, SPEC),
    ("is_number", "is_number", "scalar, float -> bool", PURE, SPEC),
    *((n, n, "dtype -> bool", PURE, SPEC) for n in _DTYPE_TESTS),
    ("is_signed", "is_signed", "dtype -> bool", PURE, SPEC),
    *((n, n, "dtype -> dtype", PURE, SPEC) for n in ("sum_type", "wide_type")),
    *((n, n, "dtype -> dtype", PURE, SPEC) for n in ("real_type", "complex_type")),
    ("float_type", "float_type", "dtype -> dtype", PURE, SPEC_ON_IR),
    ("default_float", "default_float", " -> dtype", PURE, "ir.default_float"),
    ("torch_release", "torch_release", " -> int", PURE, "ir.torch_release"),
    ("promote_types", "promote_types", "dtype, dtype -> dtype", ORDERED, SPEC),
    ("result_type", "result_type", "scalar?[] -> dtype", ORDERED, SPEC_ON_IR),
    # What only popgen's own specs call: the prelude, the runtime, the passes and the readings
    ("category", "category", "dtype -> int", PURE, "{0}.category"),
    ("standing", "standing", "scalar -> int", PURE, SPEC),
    ("restated", "restated", "tensor, size[] -> tensor", BUILDS, SPEC_ON_IR),
    ("check", "check", "truth, string -> none", BUILDS, "ir.check({0}, {1})"),
    ("holds_for_example", "holds_for_example", "truth -> bool", PURE, "sym.example_of({0}) == 1"),
    ("fails_for_example", "fails_for_example", "truth -> bool", PURE, "sym.example_of({0}) == 0"),
    ("is_reached", "is_reached", " -> bool", ORDERED, "ir.is_reached"),
    ("data_of", "data_of", "tensor -> scalar[]", PURE, "list({0}.data)"),
    ("known", "known", "scalar -> scalar", PURE, SPEC),
    ("converted", "converted", "scalar, dtype -> scalar", ORDERED, SPEC),
    ("is_weak", "is_weak", "tensor -> bool", PURE, "{0}.weak"),
    ("sizes_held", "sizes_held", "tensor -> size[]", PURE, '{0}.node.attributes["values"]'),  # By a `size_tensor`
    ("constant_of", "constant_of", "scalar[], dtype, size[] -> tensor", BUILDS, "ir.constant({0}, {1}, {2})"),
    ("weak_constant", "weak_constant", "scalar[], dtype -> tensor", BUILDS, "ir.constant({0}, {1}, [], True)"),
    ("size_tensor", "size_tensor", "size[], size[] -> tensor", BUILDS, SPEC_ON_IR),
    ("as_tensor", "as_tensor", "scalar, dtype -> tensor", BUILDS, SPEC_ON_IR),
    ("wrap", "wrap", "scalar -> tensor", BUILDS, SPEC_ON_IR),
    ("read_size", "read_size", "tensor, int?, int -> size", BUILDS, SPEC_ON_IR),
    ("accepted", "accepted", "string, scalar -> scalar?", BUILDS, SPEC_ON_IR),
    ("position", "position", "int, int -> int", ORDERED, SPEC),
    ("make_weak", "make_weak", "tensor -> none", BUILDS, 'setattr({0}, "weak", True)'),
    ("has_source", "has_source", "size -> bool", ORDERED, "{0}.atom.source is not None"),
    ("set_source", "set_source", "size, tensor -> none", BUILDS, 'setattr({0}.atom, "source", {1})'),
    ("set_axis", "set_axis", "size, int -> none", BUILDS, 'setattr({0}.atom, "axis", {1})'),
    ("bind_symbols", "bind_symbols", "tensor -> none", BUILDS, SPEC),
    ("results_of", "results_of", "graph -> tensor[]", PURE, "{0}.outputs"),
    ("hidden_in", "hidden_in", "graph[] -> size[]", PURE, "rt.hidden_in({0})"),
    ("meta_outputs", "meta_outputs", " -> (dtype size[]?)[]?", ORDERED, "rt.meta_outputs(ir)"),
    ("new_input", "new_input", "dtype, size[] -> tensor", BUILDS, 'ir.input("", {0}, {1})'),
    ("is_differentiating", "is_differentiating", " -> bool", PURE, "ir.differentiating"),
    ("set_differentiating", "set_differentiating", "bool -> none", BUILDS, "ir.set_differentiating({0})"),
    *((n, n, "scalar -> bool", PURE, f"isinstance({{0}}, {class_})") for n, class_ in _SCALAR_TESTS.items()),
    ("tensor_part", "tensor_part", "scalar -> tensor", PURE, "({0})"),
    ("size_part", "size_part", "scalar -> size", PURE, "rt.fits({0})"),
    ("imaginary_part", "imaginary_part", "scalar -> float", PURE, "{0}.imag"),
    ("real_part", "real_part", "scalar -> float", PURE, "float({0}.real)"),
    ("whole_part", "whole_part", "scalar -> int", PURE, "int({0})"),
    ("complex_of", "complex_of", "float, float -> scalar", PURE, "complex({0}, {1})"),
    ("whole_of", "whole_of", "float -> int", PURE, "int({0})"),  # The caller checks the range.
    ("quotient", "float_quotient", "float, float -> float", ORDERED, "{0} / {1}"),  # The caller rules out 0.
    # The greatest power of 2 that is not above a positive number
    ("power_below", "power_below", "float -> float", PURE, "math.ldexp(0.5, math.frexp({0})[1])"),
    ("exact_text", "exact_text", "float -> string", PURE, "repr({0})"),
    # Each gives None where the result overflows.
    ("exact_sum", "exact_sum", "int, int -> int?", PURE, "sym.if_fits({0} + {1})"),
    ("exact_difference", "exact_difference", "int, int -> int?", PURE, "sym.if_fits({0} - {1})"),
    ("exact_product", "exact_product", "int, int -> int?", PURE, "sym.if_fits({0} * {1})"),
    ("gcd", "gcd", "int, int -> int", PURE, "math.gcd({0}, {1})"),
    ("is_fixed", "is_fixed", "size -> bool", PURE, "isinstance({0}, int)"),
    ("fixed", "fixed", "size -> int", PURE, "int({0})"),
    ("low_of", "low_of", "size -> int", PURE, "sym.bounds({0})[0]"),
    ("high_of", "high_of", "size -> int", PURE, "sym.bounds({0})[1]"),
    ("example_of", "example_of", "size -> int?", PURE, "sym.example_of({0})"),
    ("smallest", "smallest", "size -> int?", PURE, "sym.smallest({0})"),
    ("bounded_size", "bounded_size", "int?, int, int -> size", ORDERED, 'ir.symbol("", {0}, {1}, {2})'),
    ("age", "age", "size -> int", PURE, "rt.age({0})"),
    ("kind_of", "kind_of", "size -> string", PURE, "rt.kind_of({0})"),
    ("operands", "operands", "size -> size[]", PURE, "list({0}.atom.operands)"),
    ("terms_of", "terms_of", "size -> (int[] int)[]", PURE, "rt.terms_of({0})"),
    ("polynomial", "polynomial", "size, (int[] int)[] -> size", ORDERED, "rt.polynomial({0}, {1})"),
    ("atom_in", "atom_in", "size, int -> size", PURE, "{0}.table.of_atom({1})"),
    ("function_of", "function_of", "string, size[], int, int -> size", ORDERED, "rt.function_of({0}, {1}, {2}, {3})"),
    ("name_in", "name_in", "size, int -> string", PURE, "{0}.table.text({1})"),
    ("broadcast", "size_broadcast", "size, size -> size", ORDERED, "sym.RULES.broadcast({0}, {1})"),
    ("is_natural", "is_natural", "size -> bool", ORDERED, "sym.is_natural({0})"),
    ("proved", "proved", "size, int -> bool", ORDERED, "sym.RULES.proved({0}, {1})"),
    ("proof_of", "proof_of", "size, int -> bool?", ORDERED, "{0}.proofs.get({1})"),
    ("set_proof", "set_proof", "size, int, bool -> none", BUILDS, "{0}.proofs.setdefault({1}, {2})"),
    ("effort_left", "effort_left", "size -> int", ORDERED, "{0}.table.effort"),
    ("set_effort", "set_effort", "size, int -> none", BUILDS, 'setattr({0}.table, "effort", {1})'),
    # What the checker writes for a rule's declarations, and for `write`, `@gradient`, `loop` and `when`
    ("narrowed", "narrowed", "tensor, dtype -> tensor", BUILDS, SPEC_ON_IR),
    ("meta_type", "meta_type", "int -> dtype", ORDERED, SPEC_ON_IR),
    ("meta_shape", "meta_shape", "int -> size[]", ORDERED, SPEC_ON_IR),
    ("write", "write", "int, tensor -> none", BUILDS, "ir.writes.append(({0}, {1}))"),
    ("begin_loop", "begin_loop", "tensor[] -> (size tensor[])", BUILDS, "ir.begin_loop({0})"),
    (
        "end_loop",
        "end_loop",
        "size?, tensor[], tensor[], tensor[], tensor[] -> tensor[]",
        BUILDS,
        "ir.end_loop({0}, {1}, {2}, {3}, {4})",
    ),
    ("differentiates", "differentiates", "tensor[] -> bool", PURE, SPEC_ON_IR),
    ("begin_gradient", "begin_gradient", "tensor[] -> tensor[]", BUILDS, SPEC_ON_IR),
    ("end_gradient", "end_gradient", "tensor[], tensor?[], tensor?[] -> tensor[]", BUILDS, SPEC_ON_IR),
    ("open_graph", "open_graph", " -> none", BUILDS, "ir.open_graph()"),
    ("close_graph", "close_graph", "tensor[] -> graph", BUILDS, "ir.close_graph({0})"),
    ("join_branches", "join_branches", "tensor, graph, graph -> tensor[]", BUILDS, "ir.join_branches({0}, {1}, {2})"),
    # What the builder functions of C++ call
    ("optional_tensor", "optional_tensor", "scalar?, dtype -> tensor?", BUILDS, SPEC_ON_IR),
    ("tensors", "tensors", "scalar[], dtype -> tensor[]", BUILDS, SPEC_ON_IR),
    ("broadcast_inputs", "broadcast_inputs", "tensor?[] -> size[]", ORDERED, SPEC),
]


# The nodes that popgen's own specs build unchecked, each with its operator and the types of its attributes. The row
# takes the inputs, the dtypes and the shapes of the outputs, and then the attributes.
NODES = {
    "cast_node": ("cast", {"to": "dtype"}),
    "weak_node": ("identity", {"weak": "bool"}),
    "restating_node": ("identity", {"shape": "size[]"}),
    "sizes_node": ("size_tensor", {"values": "size[]", "rank": "int"}),
    "if_node": ("if", {"then_branch": "graph", "else_branch": "graph"}),
    "loop_node": ("loop", {"count": "size?", "body": "graph"}),
    "joining_loop_node": ("loop", {"count": "size?", "body": "graph", "joined": "int[]"}),
    "gradient_node": ("custom_gradient", {"backward": "graph"}),
}


def _node_row(name: str) -> tuple[str, str, str, Effect, str]:
    operator, attributes = NODES[name]
    signature = f"tensor?[], dtype[], size[][], {', '.join(attributes.values())} -> tensor[]"
    given = ", ".join(f"{attribute}={{{place}}}" for place, attribute in enumerate(attributes, 3))
    return name, name, signature, BUILDS, f'ir.emit("{operator}", {{0}}, dict({given}), {{1}}, lambda: {{2}})'


_ROWS += map(_node_row, NODES)

# Those that only a rewrite can use. Its `ir` is the `Driver` of `popgen.passes.rewriting`.
_REWRITING_ROWS: list[tuple[str, str, Effect, str]] = [
    ("node_operator", " -> string", PURE, "ir.node.op"),
    ("node_dtype", " -> dtype", PURE, "ir.node_dtype()"),
    ("node_inputs", " -> tensor?[]", PURE, "ir.node.inputs"),
    ("node_outputs", " -> tensor[]", PURE, "ir.node.outputs"),
    ("node_output", " -> tensor", PURE, "ir.node.outputs[0]"),
    ("kept", "tensor?[]? -> tensor", BUILDS, SPEC_ON_IR),
    ("rebuilt", "tensor?[], dtype[] -> tensor[]", BUILDS, SPEC_ON_IR),
    ("check_copy", "tensor?[], dtype[] -> none", BUILDS, "ir.check_copy({0}, {1})"),
    ("append_copy", "tensor?[] -> tensor", BUILDS, "ir.append_copy({0})"),
    ("emit_copy", "tensor?[], dtype[], size[][] -> tensor[]", BUILDS, "ir.emit_copy({0}, {1}, {2})"),
    ("computed_in", "dtype -> tensor[]", BUILDS, SPEC_ON_IR),
    ("takes_data", "int -> bool", PURE, "ir.takes_data({0})"),
    ("gives_data", "int -> bool", PURE, "ir.gives_data({0})"),
    ("can_replace", "tensor[], tensor[], bool, bool -> bool", ORDERED, SPEC),
    ("maker", "tensor? -> string", PURE, "rt.maker({0})"),
    ("inputs_of", "tensor -> tensor?[]", PURE, "rt.inputs_of({0})"),
    ("outputs_of", "tensor -> tensor[]", PURE, "rt.outputs_of({0})"),
    ("is_weight", "tensor -> bool", PURE, "ir.is_weight({0})"),
    ("stored", "tensor -> tensor", BUILDS, "ir.stored({0})"),
    ("numbers", "tensor -> float[]", PURE, SPEC),
    ("rounded", "float, dtype -> float", ORDERED, SPEC),
    ("uses", "tensor -> int", ORDERED, "ir.uses({0})"),
    ("fact", "string, tensor -> bool", ORDERED, "ir.fact({0}, {1})"),
    ("is_legal", "string, dtype -> bool", PURE, "ir.is_legal({0}, {1})"),
    ("opset", " -> int", PURE, "ir.opset"),
    ("option", "string -> bool", ORDERED, "ir.option({0})"),
    ("integer_option", "string -> int", ORDERED, "ir.option({0})"),
    ("string_option", "string -> string", ORDERED, "ir.option({0})"),
    ("fixed_random", " -> float", ORDERED, "ir.fixed_random()"),
    ("note", "string -> none", BUILDS, "ir.note({0})"),
    ("listed", "tensor? -> tensor[]?", PURE, SPEC),
]
REWRITING = frozenset({"made_by", *(row[0] for row in _REWRITING_ROWS)})

# Those that only the specs of a pass can use, which C++ lacks.
_PYTHON_ROWS: list[tuple[str, str, Effect, str]] = [
    ("graph_inputs", " -> tensor[]", PURE, "ir.graph.inputs"),
    ("begin_growing_loop", "tensor[], int[][] -> tensor[]", BUILDS, "ir.begin_loop({0}, {1})[1]"),
    # Of a subgraph in an ONNX file
    ("outputs_on", "onnx_graph, tensor[] -> tensor[]", BUILDS, "{0}.read({1})"),
    ("input_ranks", "onnx_graph -> int[]", PURE, "{0}.input_ranks"),
    ("output_count", "onnx_graph -> int", PURE, "{0}.output_count"),
    # Where `ir` is a `SizeNodes`
    ("computed", "size -> tensor", BUILDS, "ir.computed({0})"),
    ("computed_atom", "int -> tensor", PURE, "ir.atoms[{0}]"),
    ("source_of", "size -> (tensor int?)", ORDERED, "ir.source_of({0}.atom)"),
    ("gathers_sizes", " -> bool", PURE, "ir.gathers"),
    ("whole_shape", "tensor -> tensor", BUILDS, "ir.whole_shape({0})"),
    ("reshaped_to", "tensor, tensor, size[], bool -> tensor", BUILDS, "ir.reshaped_to({0}, {1}, {2}, {3})"),
    ("sliced_from", "tensor, tensor -> tensor", BUILDS, "ir.sliced_from({0}, {1})"),
]
PYTHON_ONLY = frozenset(row[0] for row in _PYTHON_ROWS)


def _table() -> dict[str, list[Primitive]]:
    table = defaultdict(list)
    named = [(row[0], *row) for row in (*_REWRITING_ROWS, *_PYTHON_ROWS)]
    for name, identifier, signature, effect, python in [*_ROWS, *named]:
        given, result = signature.split(" -> ")
        parameters = tuple(parse_type(text) for text in given.split(", ") if text)
        if python in (SPEC, SPEC_ON_IR):
            arguments = ["ir"] * (python == SPEC_ON_IR) + [f"{{{place}}}" for place in range(len(parameters))]
            python = f"prelude.{identifier}({', '.join(arguments)})"
        table[name].append(Primitive(identifier, parameters, parse_type(result), python, effect))
    return dict(table)


PRIMITIVES = _table()
# A condition with its file, line and text. Only `popgen test` generates this, and it gives its builder the method.
OBSERVED = Primitive("observed", (), parse_type("bool"), "ir.observed({0}, {1}, {2}, {3})", ORDERED)
SPECIFIED = {row.id: row for rows in PRIMITIVES.values() for row in rows if row.python.startswith("prelude.")}

# The parameters of the helpers that take keywords, and the defaults of their last ones.
KEYWORDS: dict[str, tuple[tuple[str, ...], tuple[object, ...]]] = {
    "alpha": (("m", "a"), ()),
    "as_ir": (("v",), ()),
    "as_size": (("v", "natural"), (False,)),
    "cfloat": (("f",), ()),
    "kept": (("inputs",), (None,)),
    "cstr": (("s",), ()),
    "reduction": (("r",), ()),
    **dict.fromkeys(("cint", "clong"), (("n",), ())),
    **dict.fromkeys(("clong_list", "tensor_list"), (("l",), ())),
    **dict.fromkeys(("tensor_long", "tensor_shape", "tensor_type", "scalar_type"), (("t",), ())),
    "dimension": (("v", "t"), ()),
    "dimension_list": (("t", "a"), (None,)),
    "output_shape": (("idx",), (0,)),
    "output_type": (("idx",), (0,)),
    "constant": (("v", "dtype"), ()),
}
