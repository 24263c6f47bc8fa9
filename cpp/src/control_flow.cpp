// The builder's methods for operators that hold subgraphs, which specs define.
#include <unordered_set>

#include "popgen/runtime.h"
#include "popgen/size_table.h"
#include "popgen/specified.h"

namespace popgen {

// The sizes of the outputs that are read from values of the graphs, and so are unknown outside them.
Shape rt::hidden_in(const List<const Graph*>& graphs) {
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

std::tuple<Size, List<Value>> Builder::begin_loop(const List<Value>& carried, const List<List<Int>>& growing) {
  return flow::begin_loop(*this, carried, growing);
}

List<Value> Builder::end_loop(std::optional<Size> count, const List<Value>& going, const List<Value>& first,
                              const List<Value>& last, const List<Value>& stacked,
                              const List<std::tuple<Value, Int>>& pieces) {
  return flow::end_loop(*this, graph().inputs, count, going, first, last, stacked, pieces);
}

List<Value> Builder::join_branches(Value flag, const Graph& then, const Graph& otherwise, std::optional<bool> taken) {
  return flow::join_branches(*this, flag, &then, &otherwise, taken);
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
