// The primitives of the spec language, as generated code calls them. `popgen/ir/runtime.py` has the twin of each.
#pragma once

#include <limits>

#include "popgen/instances.h"

namespace popgen {

using Subgraph = const Graph*;

}  // namespace popgen

namespace popgen::rt {

using popgen::bits, popgen::complex_type, popgen::promote_types, popgen::real_type, popgen::scalar_type;
using popgen::int_floordiv, popgen::int_mod, popgen::int_pow, popgen::joined, popgen::refuse, popgen::text;

// Integers and floats

Int int_abs(Int a);
Int int_min(Int a, Int b);
Int int_max(Int a, Int b);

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
Int floor(double value);
Int ceil(double value);
Int round_even(double value);

// Sizes

Truth shapes_equal(const Shape& a, const Shape& b);
Truth either(Truth a, Truth b);
Truth any_truth(const List<Truth>& truths);
Truth greater(Size a, Size b);
Truth greater_equal(Size a, Size b);
Size size_abs(Size size);
Size select(Truth condition, Size a, Size b);
Shape broadcast_shapes(const List<Shape>& shapes);
// Decides as the example inputs do, and makes every run fail that would decide otherwise.
bool guard(Builder& ir, Truth condition, const std::string& message);
None assume(Builder& ir, Truth condition, const std::string& message);
Size unknown_size(Builder& ir);
// `value` with sizes that the spec has proved and the shape rules cannot.
Value with_shape(Builder& ir, Value value, const Shape& shape);

// Scalars

bool is_constant(Scalar scalar);
// Whether `scalar` is a constant equal to `number`.
bool is_number(Scalar scalar, double number);
double cfloat(Scalar scalar);
Int clong(Scalar scalar);
Int cint(Scalar scalar);
Size as_size(Builder& ir, Scalar scalar, bool natural);
// `+`, `-` or `*`: integral where both operands are, else on floats.
Scalar scalar_arithmetic(std::string_view symbol, Scalar a, Scalar b);
List<Int> clong_list(const List<Scalar>& items);

// Dtypes

bool is_floating(DType dtype);
bool is_complex(DType dtype);
bool is_integer(DType dtype);
bool is_signed(DType dtype);
// As `torch.result_type`: tensors with axes outrank 0-d tensors, which outrank numbers.
DType result_type(Builder& ir, const List<std::optional<Scalar>>& operands);
DType float_type(Builder& ir, DType dtype);
DType sum_type(DType dtype);
DType wide_type(DType dtype);
// Undoes `wide_type` on a result.
Value narrowed(Builder& ir, Value value, DType dtype);

// Tensors

Value int_constants(Builder& ir, const List<Int>& items, DType dtype);
Value float_constants(Builder& ir, const List<double>& items, DType dtype);
bool has_elements(Value value);
List<Int> elements(Value value);
Value as_ir(Builder& ir, const Shape& items);
Value alpha(Builder& ir, Value value, Scalar factor);
// PyTorch lets a 0-d tensor take the axes 0 and -1.
Int dimension(Int axis, Int rank);
List<Int> dimension_list(Int rank, const std::optional<List<Int>>& axes);
std::string reduction(Int mode);
DType meta_type(Builder& ir, Int index);
Shape meta_shape(Builder& ir, Int index);
std::tuple<DType, Shape> tensor_type(Value value);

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
