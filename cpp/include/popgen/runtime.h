// The primitives of the spec language, as generated code calls them. `popgen/ir/runtime.py` has the twin of each.
// The others are generated from `op_specs/prelude.py` and `op_specs/runtime/`.
#pragma once

#include <limits>

#include "popgen/instances.h"
#include "popgen/site.h"

namespace popgen {

using Subgraph = const Graph*;

}  // namespace popgen

namespace popgen::rt {

using popgen::bits, popgen::complex_type, popgen::real_type, popgen::scalar_type;
using popgen::int_floordiv, popgen::int_mod, popgen::joined, popgen::refuse, popgen::text;

// Integers and floats

Int int_abs(Int a);
Int int_min(Int a, Int b);
Int int_max(Int a, Int b);
Int gcd(Int a, Int b);

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

bool isnan(double value);
bool isinf(double value);
bool isfinite(double value);
double float_abs(double a);
// As in Python, the first operand wins unless the second is strictly beyond it.
double float_min(double a, double b);
double float_max(double a, double b);
double float_div(double a, double b);
// A function of Python's `math`. Leaving its domain or its range is an error.
double real_function(std::string_view name, double x);
double real_function(std::string_view name, double x, double y);
Int truncate(double value);

// Sizes

Shape broadcast_shapes(const List<Shape>& shapes);
Size unknown_size(Builder& ir);
Size bounded_size(Builder& ir, std::optional<Int> example, Int low, Int high);
// `value` with other expressions for its sizes, which the caller knows to be equal wherever this node runs.
Value restated(Builder& ir, Value value, const Shape& shape);

// What sizes are made of. A fixed size is younger than all others.

Int age(Size size);
std::string kind_of(Size size);
Shape operands(Size size);
List<std::tuple<List<Int>, Int>> terms_of(Size size);
Size polynomial(Size like, const List<std::tuple<List<Int>, Int>>& terms);
Size atom_in(Size like, Int index);
Size function_of(std::string_view kind, const Shape& operands, Int low, Int high);
// Whether `size >= 0` follows in `depth` steps, within the effort that the proof in progress has left.
bool proved(Size size, Int depth);
bool can_afford(Size size);

// Scalars

bool is_constant(Scalar scalar);
// Whether `scalar` is a constant equal to `number`.
bool is_number(Scalar scalar, double number);
double cfloat(Scalar scalar);
Int clong(Scalar scalar);
Size as_size(Builder& ir, Scalar scalar, bool natural);
// `+`, `-` or `*`: integral where both operands are, else on floats.
Scalar scalar_arithmetic(std::string_view symbol, Scalar a, Scalar b);
// Its rank in type promotion: 0 for a tensor with axes, 1 for a 0-d tensor and 2 for a number.
Int standing(Scalar scalar);

// Tensors

Value int_constants(Builder& ir, const List<Int>& items, DType dtype);
Value float_constants(Builder& ir, const List<double>& items, DType dtype);
bool has_elements(Value value);
Value as_ir(Builder& ir, const Shape& items);
DType meta_type(Builder& ir, Int index);
Shape meta_shape(Builder& ir, Int index);

// Builder functions

List<NamedOperand> named(std::string_view name, const List<Scalar>& operands);
// `Builder::tensor` of each operand that there is.
std::optional<Value> tensors(Builder& ir, std::optional<Scalar> operand, DType dtype);
List<Value> tensors(Builder& ir, const List<Scalar>& operands, DType dtype);
Shape broadcast_inputs(const List<std::optional<Value>>& inputs);

// Statements

None write(Builder& ir, Int position, Value value);
None open_graph(Builder& ir);
const Graph* close_graph(Builder& ir, const List<Value>& outputs);
List<Value> join_branches(Builder& ir, Value flag, const Graph* then, const Graph* otherwise);

}  // namespace popgen::rt
