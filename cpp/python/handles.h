// Pairs the objects of a C++ program with their twins in a Python `Program`.
#pragma once

#include <nanobind/nanobind.h>

#include <unordered_map>

#include "popgen/program.h"

namespace popgen::python {

namespace nb = nanobind;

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
  nb::object value(Value value);
  nb::object size(Size size);
  nb::object graph(const Graph& graph);
  nb::object key(std::string_view name);
  nb::list values(const List<Value>& items);
  void add_polynomial(const Sym& sym);
  void add_atom(const Atom& atom);
  void add_node(const Node& node);

  const Program& program_;
  nb::object value_class_, node_class_, graph_class_, sym_class_, atom_class_, dtype_class_;
  nb::object python_program_, table_;
  // By number, which is the same on both sides.
  List<nb::object> dtypes_, values_, polynomials_, atoms_;
  std::unordered_map<const Graph*, nb::object> graphs_;
  std::unordered_map<const Node*, nb::object> nodes_;
  std::unordered_map<std::string_view, nb::object> keys_;
  std::unordered_map<PyObject*, Boxed> twins_;
};

}  // namespace popgen::python
