// Builds the IR's operators that hold subgraphs.
#include <unordered_set>

#include "popgen/builder.h"
#include "popgen/error.h"
#include "popgen/instances.h"
#include "popgen/size_table.h"
#include "popgen/specified.h"

namespace popgen {
namespace {

// The sizes of the outputs that are read from values of the graphs, and so are unknown outside them.
Shape hidden(std::initializer_list<const Graph*> graphs) {
  std::unordered_set<std::size_t> inside;
  for (const Graph* graph : graphs) {
    for (const Value value : graph->inputs) inside.insert(value->index);
    for (const Node* node : graph->nodes) {
      for (const Value value : node->outputs) inside.insert(value->index);
    }
  }
  Shape found;
  for (const Graph* graph : graphs) {
    for (const Value output : graph->outputs) {
      for (const Size size : output.shape()) {
        for (const int index : size.is_fixed() ? std::set<int>() : size.sym()->table->symbols_in(size)) {
          const auto& source = size.sym()->table->atoms[index].source;
          if (source && inside.contains((*source)->index)) found.push_back(size);
        }
      }
    }
  }
  return found;
}

List<DType> dtypes_of(const List<Value>& values) {
  List<DType> dtypes;
  for (const Value value : values) dtypes.push_back(value.dtype());
  return dtypes;
}

}  // namespace

std::tuple<Size, List<Value>> Builder::begin_loop(const List<Value>& carried, const List<List<Int>>& growing) {
  const List<Shape> shapes = flow::body_shapes(*this, carried, growing);
  open_graph();
  const Size index = item(input("", DType::int64, {}), std::nullopt, 0);
  input("", DType::bool_, {});
  List<Value> inside;
  for (std::size_t i = 0; i < carried.size(); ++i) inside.push_back(input("", carried[i].dtype(), shapes[i]));
  return {index, inside};
}

List<Value> Builder::end_loop(std::optional<Size> count, const List<Value>& going, const List<Value>& first,
                              const List<Value>& last, const List<Value>& stacked,
                              const List<std::tuple<Value, Int>>& pieces) {
  if (depth() == 0 || graph().inputs.size() < 2) refuse("loop: the carried values do not match those of an open loop");
  const List<Value> inner(graph().inputs.begin() + 2, graph().inputs.end());
  flow::check_loop(going, first, inner, last);
  const List<Int> axes = flow::joined_axes(pieces);
  List<Value> results = rt::concatenated(last, stacked);
  for (const auto& [piece, axis] : pieces) results.push_back(piece);
  const Graph& body = close_graph(rt::inserted(results, 0, going.empty() ? graph().inputs[1] : going[1]));
  List<std::optional<Value>> inputs{going.empty() ? std::nullopt : std::optional(going[0])};
  inputs.insert(inputs.end(), first.begin(), first.end());
  List<Attribute> attributes{{"count", count}, {"body", body}};
  if (!axes.empty()) attributes.push_back({"joined", axes});
  const std::optional<Size> rounds = going.empty() ? count : std::nullopt;
  return emit("loop", std::move(inputs), std::move(attributes), dtypes_of(results),
              [&] { return flow::loop_shapes(*this, first, inner, stacked, pieces, rounds, hidden({&body})); });
}

List<Value> Builder::join_branches(Value flag, const Graph& then, const Graph& otherwise, std::optional<bool> taken) {
  flow::check_branches(flag, then.outputs, otherwise.outputs);
  return emit("if", {flag}, {{"then_branch", then}, {"else_branch", otherwise}}, dtypes_of(then.outputs), [&] {
    return flow::branch_shapes(*this, then.outputs, otherwise.outputs, taken, hidden({&then, &otherwise}));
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
  List<Shape> shapes;
  for (const Value value : outputs) shapes.push_back(value.shape());
  const auto same = [&] { return shapes; };
  return emit("custom_gradient", std::move(inputs), {{"backward", backward}}, dtypes_of(outputs), same);
}

}  // namespace popgen
