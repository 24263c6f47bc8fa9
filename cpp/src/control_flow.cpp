// Builds the IR's operators that hold subgraphs.
#include "popgen/builder.h"
#include "popgen/error.h"
#include "popgen/instances.h"

namespace popgen {
namespace {

void require_flag(std::string_view op, Value flag) {
  if (flag.dtype() != DType::bool_ || flag.rank() != 0) {
    refuse(joined({op, ": the condition is ", type_text(flag), ", but must be bool[]"}));
  }
}

}  // namespace

std::tuple<Size, List<Value>> Builder::begin_loop(const List<Value>& carried) {
  open_graph();
  const Size index = item(input("", DType::int64, {}), std::nullopt, 0);
  input("", DType::bool_, {});
  List<Value> inside;
  for (const Value value : carried) inside.push_back(input("", value.dtype(), value.shape()));
  return {index, inside};
}

List<Value> Builder::end_loop(std::optional<Size> count, const List<Value>& going, const List<Value>& first,
                              const List<Value>& last, const List<Value>& stacked) {
  if (depth() == 0 || graph().inputs.size() != first.size() + 2 || last.size() != first.size()) {
    refuse("loop: the carried values do not match those of an open loop");
  }
  if (!going.empty() && going.size() != 2) refuse("loop: a condition is needed before the loop and after an iteration");
  for (const Value flag : going) require_flag("loop", flag);
  List<std::optional<Value>> inputs{going.empty() ? std::nullopt : std::optional(going[0])};
  List<Value> outputs{going.empty() ? graph().inputs[1] : going[1]};
  List<DType> dtypes;
  for (std::size_t i = 0; i < first.size(); ++i) {
    if (first[i].dtype() != last[i].dtype() || first[i].shape() != last[i].shape()) {
      refuse("loop: a carried value changes from " + type_text(first[i]) + " to " + type_text(last[i]));
    }
    inputs.push_back(first[i]);
    outputs.push_back(last[i]);
    dtypes.push_back(first[i].dtype());
  }
  for (const Value value : stacked) {
    outputs.push_back(value);
    dtypes.push_back(value.dtype());
  }
  const Graph& body = close_graph(std::move(outputs));
  return emit("loop", std::move(inputs), {{"count", count}, {"body", body}}, dtypes, [&] {
    const Size steps = !stacked.empty() && (!going.empty() || !count) ? symbol("") : count.value_or(0);
    List<Shape> shapes;
    for (const Value value : first) shapes.push_back(value.shape());
    for (const Value value : stacked) {
      Shape& shape = shapes.emplace_back(1, steps);
      for (const Size size : value.shape()) shape.push_back(size);
    }
    return shapes;
  });
}

List<Value> Builder::join_branches(Value flag, const Graph& then, const Graph& otherwise) {
  require_flag("if", flag);
  if (then.outputs.size() != otherwise.outputs.size()) refuse("if: the branches give different numbers of values");
  List<DType> dtypes;
  for (std::size_t i = 0; i < then.outputs.size(); ++i) {
    const Value a = then.outputs[i], b = otherwise.outputs[i];
    if (a.dtype() != b.dtype() || a.rank() != b.rank()) {
      refuse("if: one branch gives " + type_text(a) + ", the other " + type_text(b));
    }
    dtypes.push_back(a.dtype());
  }
  return emit("if", {flag}, {{"then_branch", then}, {"else_branch", otherwise}}, dtypes, [&] {
    List<Shape> shapes;
    for (std::size_t i = 0; i < then.outputs.size(); ++i) {
      Shape& shape = shapes.emplace_back(then.outputs[i].shape());
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] != otherwise.outputs[i].shape()[axis]) shape[axis] = symbol("");
      }
    }
    return shapes;
  });
}

bool Builder::differentiates(const List<Value>& outputs) const {
  for (const Value value : outputs) {
    if (category(value.dtype()) >= Category::floating) return differentiating;
  }
  return false;
}

List<Value> Builder::begin_gradient(const List<Value>& outputs) {
  differentiating = false;
  open_graph();
  List<Value> gradients;
  for (const Value value : outputs) gradients.push_back(input("", value.dtype(), value.shape()));
  return gradients;
}

List<Value> Builder::end_gradient(const List<Value>& outputs, const List<std::optional<Value>>& arguments,
                                  const List<std::optional<Value>>& gradients) {
  if (arguments.size() != gradients.size()) {
    refuse("there are " + text(Int(gradients.size())) + " gradients for " + text(Int(arguments.size())) + " tensors");
  }
  List<std::optional<Value>> inputs(outputs.begin(), outputs.end());
  List<Value> flowing;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i] || !gradients[i]) continue;
    inputs.push_back(arguments[i]);
    flowing.push_back(*gradients[i]);
  }
  const Graph& backward = close_graph(std::move(flowing));
  differentiating = true;
  List<DType> dtypes;
  List<Shape> shapes;
  for (const Value value : outputs) {
    dtypes.push_back(value.dtype());
    shapes.push_back(value.shape());
  }
  return emit("custom_gradient", std::move(inputs), {{"backward", backward}}, dtypes, [&] { return shapes; });
}

}  // namespace popgen
