// The primitives on sizes, tensors and graphs.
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

// Tensors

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

None set_differentiating(Builder& ir, bool differentiating) {
  ir.differentiating = differentiating;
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

List<Value> gradient_node(Builder& ir, const List<std::optional<Value>>& inputs, const Graph* backward,
                          const List<DType>& dtypes, const List<Shape>& shapes) {
  return ir.emit("custom_gradient", inputs, {{"backward", *backward}}, dtypes, [&] { return shapes; });
}

}  // namespace popgen::rt
