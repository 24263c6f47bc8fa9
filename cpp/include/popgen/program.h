// A main graph with all that it refers to.
#pragma once

#include "popgen/graph.h"
#include "popgen/size_table.h"

namespace popgen {

// Handles point into these containers, which never move what they hold.
struct Program {
  std::deque<ValueData> values;
  std::deque<Node> nodes;
  // The main graph, then the subgraphs in the order of their opening.
  std::deque<Graph> graphs{1};
  SizeTable sizes;
  // Stored tensors. Their data is the caller's to keep.
  List<Value> weights;
  List<std::string> output_names;

  const Graph& graph() const { return graphs.front(); }
};

}  // namespace popgen
