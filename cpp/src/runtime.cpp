// The primitives on sizes, scalars and tensors.
#include "popgen/runtime.h"

namespace popgen::rt {
namespace {

MetaOutput meta(Builder& ir, Int index) {
  if (!ir.meta_kernel) refuse("the rule asks PyTorch's meta kernel about its output, and the caller gave none");
  return at((*ir.meta_kernel)(), index);
}

}  // namespace

// Sizes

Size bounded_size(Builder& ir, std::optional<Int> example, Int low, Int high) {
  return ir.symbol("", as<std::optional<std::int64_t>>(example), {low.value(), high.value()});
}

// `value` with other expressions for its sizes, which the caller knows to be equal wherever this node runs.
Value restated(Builder& ir, Value value, const Shape& shape) {
  if (shape == value.shape()) return value;
  return ir.emit("identity", {value}, {{"shape", shape}}, {value.dtype()}, [&] { return List<Shape>{shape}; })[0];
}

// Scalars

// The element of a constant tensor with one element, or the size that a tensor was made from.
Scalar known(Scalar scalar) {
  if (!scalar.is_value()) return scalar;
  const Value value = scalar.value();
  if (value->data && value->data->size() == 1) return value->data->front();
  const Value source = value->weak && value->node ? *value->node->inputs[0] : value;
  const bool is_size = source->node && source->node->op == "size_tensor" && source.rank() == 0;
  return is_size ? source->node->find("values")->items()[0].scalar() : scalar;
}

// Its rank in type promotion: 0 for a tensor with axes, 1 for a 0-d tensor and 2 for a number.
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
  List<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const auto& input : inputs) {
    if (input) shapes.push_back(input->shape());
  }
  return broadcast_shapes(shapes);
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
