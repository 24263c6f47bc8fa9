// Nodes and the graphs that hold them.
#pragma once

#include <string_view>

#include "popgen/boxed.h"

namespace popgen {

struct Attribute {
  std::string_view name;
  Boxed value;
};

// One use of an operator, under its name in `op_specs/ir/`.
//
// `inputs` are the tensor operands. Every other operand is in `attributes`, also those that ONNX takes as inputs, so
// sizes stay symbolic. The builder itself makes `size_tensor`, `check`, `loop`, `if` and `custom_gradient`.
struct Node {
  std::string_view op;
  List<std::optional<Value>> inputs;
  List<Attribute> attributes;
  // The builder's `origin` when the node was made.
  int origin = -1;
  List<Value> outputs = {};

  // Null where the node has no such attribute.
  const Boxed* find(std::string_view name) const;
};

// Nodes in an order in which they can run. A subgraph may read the values of the graphs around it.
struct Graph {
  List<Value> inputs;
  List<const Node*> nodes;
  List<Value> outputs;
};

}  // namespace popgen
