// Builds the IR's operators that hold subgraphs.
#include <unordered_set>

#include "popgen/runtime.h"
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
  return flow::begin_loop(*this, carried, growing);
}

List<Value> Builder::end_loop(std::optional<Size> count, const List<Value>& going, const List<Value>& first,
                              const List<Value>& last, const List<Value>& stacked,
                              const List<std::tuple<Value, Int>>& pieces) {
  const List<Int> axes = flow::joined_axes(pieces);
  const Graph& body = close_graph(flow::body_outputs(graph().inputs, going, first, last, stacked, pieces));
  List<std::optional<Value>> inputs{going.empty() ? std::nullopt : std::optional(going[0])};
  inputs.insert(inputs.end(), first.begin(), first.end());
  List<Attribute> attributes{{"count", count}, {"body", body}};
  if (!axes.empty()) attributes.push_back({"joined", axes});
  return emit("loop", std::move(inputs), std::move(attributes), rt::sliced(dtypes_of(body.outputs), 1, {}, 1), [&] {
    return flow::loop_shapes(*this, body.inputs, going, first, stacked, pieces, count, hidden({&body}));
  });
}

List<Value> Builder::join_branches(Value flag, const Graph& then, const Graph& otherwise, std::optional<bool> taken) {
  flow::check_branches(flag, then.outputs, otherwise.outputs);
  return emit("if", {flag}, {{"then_branch", then}, {"else_branch", otherwise}}, dtypes_of(then.outputs), [&] {
    return flow::branch_shapes(*this, then.outputs, otherwise.outputs, taken, hidden({&then, &otherwise}));
  });
}

bool Builder::differentiates(const List<Value>& outputs) const {
  return rt::differentiates(const_cast<Builder&>(*this), outputs);  // It only reads.
}

List<Value> Builder::begin_gradient(const List<Value>& outputs) { return rt::begin_gradient(*this, outputs); }

List<Value> Builder::end_gradient(const List<Value>& outputs, const List<std::optional<Value>>& arguments,
                                  const List<std::optional<Value>>& gradients) {
  return rt::end_gradient(*this, outputs, arguments, gradients);
}

}  // namespace popgen
