// The primitives on sizes, scalars, dtypes and tensors.
#include "popgen/runtime.h"

#include <algorithm>

namespace popgen::rt {
namespace {

using Tag = Scalar::Tag;

// The element of a constant tensor with one element, or the size that a tensor was made from.
Scalar known(Scalar scalar) {
  if (!scalar.is_value()) return scalar;
  const Value value = scalar.value();
  if (value->data && value->data->size() == 1) return value->data->front();
  const Value source = value->weak && value->node ? *value->node->inputs[0] : value;
  const bool is_size = source->node && source->node->op == "size_tensor" && source.rank() == 0;
  return is_size ? source->node->find("values")->items()[0].scalar() : scalar;
}

Scalar real(Scalar scalar) {
  const Scalar number = known(scalar);
  if (number.tag() == Tag::symbolic)
    refuse("a constant is needed, but the size `" + text(number.size()) + "` is dynamic");
  if (number.is_value()) refuse("a constant is needed, but this value is known only when the graph runs");
  if (number.tag() == Tag::complex) refuse("a real number is needed, not a complex one");
  return number;
}

// A lower rank of operand counts only where it is of a higher category.
std::optional<DType> combined(std::optional<DType> higher, std::optional<DType> lower) {
  if (!higher || !lower) return higher ? higher : lower;
  if (category(*lower) <= category(*higher)) return higher;
  return is_floating(*higher) ? complex_type(*higher) : lower;
}

void broadcast_into(Shape& result, const Shape& shape) {
  if (shape.size() > result.size()) result.insert(result.begin(), shape.size() - result.size(), 1);
  const std::size_t offset = result.size() - shape.size();
  for (std::size_t i = 0; i < shape.size(); ++i) result[offset + i] = sizes::broadcast(result[offset + i], shape[i]);
}

MetaOutput meta(Builder& ir, Int index) {
  if (!ir.meta_kernel) refuse("the rule asks PyTorch's meta kernel about its output, and the caller gave none");
  return at((*ir.meta_kernel)(), index);
}

}  // namespace

// Sizes

Truth shapes_equal(const Shape& a, const Shape& b) {
  Truth truth = a.size() == b.size();
  for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) truth = truth * sizes::equal(a[i], b[i]);
  return truth;
}

Truth either(Truth a, Truth b) {
  const Truth not_a = 1 - a;
  return 1 - not_a * (1 - b);
}

Truth any_truth(const List<Truth>& truths) {
  Truth result = 0;
  for (const Truth truth : truths) result = either(result, truth);
  return result;
}

Truth greater(Size a, Size b) { return sizes::less(b, a); }

Truth greater_equal(Size a, Size b) { return sizes::less_equal(b, a); }

Size size_abs(Size size) { return sizes::maximum(size, -size); }

Size select(Truth condition, Size a, Size b) {
  if (condition.is_fixed()) return condition.fixed() ? a : b;
  return b + condition * (a - b);
}

Shape broadcast_shapes(const List<Shape>& shapes) {
  Shape result;
  for (const Shape& shape : shapes) broadcast_into(result, shape);
  return result;
}

bool guard(Builder& ir, Truth condition, const std::string& message) {
  const auto example = example_of(condition);
  if (!example) refuse("cannot tell whether " + message + ", since that depends on the values of a tensor");
  ir.check(*example ? condition : 1 - condition, *example ? message : "not (" + message + ")");
  return *example != 0;
}

None assume(Builder& ir, Truth condition, const std::string& message) {
  if (example_of(condition) == 0) refuse(message);
  ir.check(condition, message);
  return {};
}

Size unknown_size(Builder& ir) { return ir.symbol(""); }

Value with_shape(Builder& ir, Value value, const Shape& shape) {
  if (shape == value.shape()) return value;
  if (shapes_equal(value.shape(), shape) == 0) {
    refuse("a tensor of shape " + text(value.shape()) + " cannot have the shape " + text(shape));
  }
  return ir.emit("identity", {value}, {{"shape", shape}}, {value.dtype()}, [&] { return List<Shape>{shape}; })[0];
}

// Scalars

bool is_constant(Scalar scalar) { return known(scalar).is_number(); }

bool is_number(Scalar scalar, double number) {
  const Scalar constant = known(scalar);
  return constant.is_number() && constant.real() == number && constant.imag() == 0;
}

double cfloat(Scalar scalar) { return real(scalar).real(); }

Int clong(Scalar scalar) {
  const Scalar number = real(scalar);
  if (number.is_integral()) return number.integer();
  const Int whole = truncate(number.real());
  if (static_cast<double>(whole.value()) != number.real()) refuse("an integer is needed, not " + text(number.real()));
  return whole;
}

Int cint(Scalar scalar) {
  const Int number = clong(scalar);
  if (number != static_cast<std::int32_t>(number.value())) refuse(text(number) + " does not fit 32 bits");
  return number;
}

List<Int> clong_list(const List<Scalar>& items) {
  List<Int> result;
  for (const Scalar item : items) result.push_back(clong(item));
  return result;
}

Size as_size(Builder& ir, Scalar scalar, bool natural) {
  const Scalar number = known(scalar);
  if (number.is_value()) return ir.item(number.value(), std::nullopt, natural ? 0 : -huge);
  return number.tag() == Tag::symbolic ? number.size() : clong(number);
}

Scalar scalar_arithmetic(std::string_view symbol, Scalar a, Scalar b) {
  const auto combine = [&](auto x, auto y) { return symbol == "+" ? x + y : symbol == "-" ? x - y : x * y; };
  const auto is_size = [](Scalar scalar) { return scalar.is_integral() || scalar.tag() == Tag::symbolic; };
  a = known(a);
  b = known(b);
  if (is_size(a) && is_size(b)) return combine(a.size(), b.size());
  const double left = cfloat(a);
  return combine(left, cfloat(b));
}

// Dtypes

bool is_floating(DType dtype) { return category(dtype) == Category::floating; }

bool is_complex(DType dtype) { return category(dtype) == Category::complex; }

bool is_integer(DType dtype) { return category(dtype) == Category::integer; }

bool is_signed(DType dtype) { return dtype != DType::bool_ && !is_unsigned(dtype); }

DType result_type(Builder& ir, const List<std::optional<Scalar>>& operands) {
  std::optional<DType> ranks[3];
  for (const auto& operand : operands) {
    if (!operand) continue;
    DType dtype = scalar_type(*operand);
    const int rank = operand->is_value() && !operand->value()->weak ? operand->value().rank() == 0 : 2;
    if (rank == 2 && category(dtype) >= Category::floating) {
      dtype = is_floating(dtype) ? ir.default_float : complex_type(ir.default_float);
    }
    ranks[rank] = ranks[rank] ? promote_types(*ranks[rank], dtype) : dtype;
  }
  const auto result = combined(ranks[0], combined(ranks[1], ranks[2]));
  if (!result) refuse("there is no operand to take a dtype from");
  return *result;
}

DType float_type(Builder& ir, DType dtype) { return category(dtype) >= Category::floating ? dtype : ir.default_float; }

DType sum_type(DType dtype) { return category(dtype) >= Category::floating ? dtype : DType::int64; }

DType wide_type(DType dtype) { return is_floating(dtype) && bits(dtype) == 16 ? DType::float32 : dtype; }

Value narrowed(Builder& ir, Value value, DType dtype) {
  return value.dtype() == wide_type(dtype) && value.dtype() != dtype ? ir.tensor(value, real_type(dtype)) : value;
}

// Tensors

Value int_constants(Builder& ir, const List<Int>& items, DType dtype) {
  return ir.constant(as<List<Scalar>>(items), dtype, {items.size()});
}

Value float_constants(Builder& ir, const List<double>& items, DType dtype) {
  return ir.constant(as<List<Scalar>>(items), dtype, {items.size()});
}

bool has_elements(Value value) { return value->data.has_value(); }

List<Int> elements(Value value) {
  if (!value->data) refuse("a constant is needed, but this value is known only when the graph runs");
  return clong_list(*value->data);
}

Value as_ir(Builder& ir, const Shape& items) { return ir.size_tensor(items, {items.size()}); }

Value alpha(Builder& ir, Value value, Scalar factor) {
  if (is_number(factor, 1)) return value;
  constexpr DTypeSet numeric = dtypes::integer | dtypes::float_ | dtypes::complex;
  const DType dtype = ir.bind("mul", numeric, {{"a", value}, {"b", factor}});
  const Value a = ir.tensor(value, dtype), b = ir.tensor(factor, dtype);
  return ir.emit("mul", {a, b}, {}, {dtype}, [&] { return List<Shape>{broadcast_inputs({a, b})}; })[0];
}

Int dimension(Int axis, Int rank) {
  const Int count = std::max(rank, Int(1));
  if (axis < -count || axis >= count)
    refuse("axis " + text(axis) + " is out of range for a tensor of rank " + text(rank));
  return int_mod(axis, count);
}

List<Int> dimension_list(Int rank, const std::optional<List<Int>>& axes) {
  if (!axes || axes->empty()) return int_range(0, rank, 1);
  List<Int> wrapped;
  for (const Int axis : *axes) wrapped.push_back(dimension(axis, rank));
  for (const Int axis : wrapped) {
    if (count_of(wrapped, axis) > 1) refuse("the axes " + text(*axes) + " name one axis twice");
  }
  return rank == 0 ? List<Int>() : wrapped;
}

std::string reduction(Int mode) {
  if (mode < 0 || mode > 2) refuse(text(mode) + " is no reduction: 0 is none, 1 mean and 2 sum");
  return mode == 0 ? "none" : mode == 1 ? "mean" : "sum";
}

DType meta_type(Builder& ir, Int index) { return meta(ir, index).dtype; }

Shape meta_shape(Builder& ir, Int index) {
  const auto shape = meta(ir, index).shape;
  if (!shape) refuse("output_shape() needs fixed input sizes, or a rule that declares its `shape`");
  return *shape;
}

std::tuple<DType, Shape> tensor_type(Value value) { return {value.dtype(), value.shape()}; }

// Builder functions

List<NamedOperand> named(std::string_view name, const List<Scalar>& operands) {
  List<NamedOperand> result;
  for (const Scalar operand : operands) result.push_back({name, operand});
  return result;
}

std::optional<Value> tensors(Builder& ir, std::optional<Scalar> operand, DType dtype) {
  return operand ? std::optional(ir.tensor(*operand, dtype)) : std::nullopt;
}

List<Value> tensors(Builder& ir, const List<Scalar>& operands, DType dtype) {
  List<Value> result;
  for (const Scalar operand : operands) result.push_back(ir.tensor(operand, dtype));
  return result;
}

Shape broadcast_inputs(const List<std::optional<Value>>& inputs) {
  Shape result;
  for (const auto& input : inputs) {
    if (input) broadcast_into(result, input->shape());
  }
  return result;
}

// Statements

None write(Builder& ir, Int position, Value value) {
  ir.writes.push_back({position, value});
  return {};
}

None open_graph(Builder& ir) {
  ir.open_graph();
  return {};
}

const Graph* close_graph(Builder& ir, const List<Value>& outputs) { return &ir.close_graph(outputs); }

List<Value> join_branches(Builder& ir, Value flag, const Graph* then, const Graph* otherwise) {
  return ir.join_branches(flag, *then, *otherwise);
}

}  // namespace popgen::rt
