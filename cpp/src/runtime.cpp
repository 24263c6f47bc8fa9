// The primitives on sizes, scalars and tensors.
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

Shape broadcast_shapes(const List<Shape>& shapes) {
  Shape result;
  for (const Shape& shape : shapes) broadcast_into(result, shape);
  return result;
}

Size unknown_size(Builder& ir) { return ir.symbol(""); }

Size bounded_size(Builder& ir, std::optional<Int> example, Int low, Int high) {
  return ir.symbol("", as<std::optional<std::int64_t>>(example), {low.value(), high.value()});
}

Value restated(Builder& ir, Value value, const Shape& shape) {
  if (shape == value.shape()) return value;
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

Int standing(Scalar scalar) { return scalar.is_value() && !scalar.value()->weak ? scalar.value().rank() == 0 : 2; }

// Tensors

Value int_constants(Builder& ir, const List<Int>& items, DType dtype) {
  return ir.constant(as<List<Scalar>>(items), dtype, {items.size()});
}

Value float_constants(Builder& ir, const List<double>& items, DType dtype) {
  return ir.constant(as<List<Scalar>>(items), dtype, {items.size()});
}

bool has_elements(Value value) { return value->data.has_value(); }

Value as_ir(Builder& ir, const Shape& items) { return ir.size_tensor(items, {items.size()}); }

DType meta_type(Builder& ir, Int index) { return meta(ir, index).dtype; }

Shape meta_shape(Builder& ir, Int index) {
  const auto shape = meta(ir, index).shape;
  if (!shape) refuse("output_shape() needs fixed input sizes, or a rule that declares its `shape`");
  return *shape;
}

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
