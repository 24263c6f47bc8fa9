// Pairs the objects of a C++ program with their twins in a Python `Program`.
#pragma once

#include <unordered_map>

#include "objects.h"
#include "popgen/program.h"

namespace popgen::python {

// Each C++ object gets one Python object, when Python first sees it. So the values and sizes that the tracer holds are
// the very ones in the finished program.
class Handles {
 public:
  explicit Handles(const Program& program);

  Boxed boxed(nb::handle object, int depth = 0) const;
  nb::object object(const Boxed& boxed);
  nb::object object(Scalar scalar);

  // Makes the nodes, which Python does not need before, and returns the Python program.
  nb::object finish();

 private:
  struct ShapeHash {
    std::size_t operator()(const Shape& shape) const;
  };

  nb::object value(Value value);
  nb::object size(Size size);
  nb::object graph(const Graph& graph);
  nb::object key(std::string_view name);
  nb::object shape(const Shape& sizes);
  nb::object values(const List<Value>& items);
  nb::object new_twin(const Sym& sym);
  void add_node(const Node& node);

  const Program& program_;
  SlotClass<6> value_class_;
  SlotClass<5> node_class_;
  nb::object graph_class_, sym_class_, dtype_class_;
  nb::object python_program_, table_, node_key_;
  // By number, which is the same on both sides.
  List<nb::object> dtypes_, values_, polynomials_;
  std::unordered_map<const Graph*, nb::object> graphs_;
  std::unordered_map<const Node*, nb::object> nodes_;
  // Names are literals, so their addresses tell them apart.
  std::unordered_map<const char*, nb::object> keys_;
  // Python shares shapes and never changes one.
  std::unordered_map<Shape, nb::object, ShapeHash> shapes_;
  std::unordered_map<PyObject*, Scalar> scalar_twins_;
  std::unordered_map<PyObject*, const Graph*> graph_twins_;
};

}  // namespace popgen::python
