// Converts between Python objects and boxes.
#include "handles.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "popgen/error.h"

namespace popgen::python {
namespace {

using Kind = Boxed::Kind;

// No parameter has lists nested deeper than this, and a list may hold itself.
constexpr int max_depth = 4;

nb::object imported(const char* module, const char* name) { return nb::module_::import_(module).attr(name); }

template <class Twin>
Twin twin_of(const std::unordered_map<PyObject*, Twin>& twins, PyObject* object) {
  const auto found = twins.find(object);
  if (found == twins.end()) refuse("a value, a size or a graph was not made by this back end");
  return found->second;
}

}  // namespace

std::size_t Handles::ShapeHash::operator()(const Shape& shape) const {
  std::size_t result = shape.size();
  for (const Size size : shape) result = result * 1000003 + hash(Scalar(size));
  return result;
}

Handles::Handles(const Program& program)
    : program_(program),
      value_class_(imported("popgen.ir.graph", "Value"), {"dtype", "shape", "node", "name", "data", "weak"}),
      node_class_(imported("popgen.ir.graph", "Node"), {"op", "inputs", "attributes", "origin", "outputs"}),
      graph_class_(imported("popgen.ir.graph", "Graph")),
      sym_class_(imported("popgen.ir.sizes", "Sym")),
      dtype_class_(imported("popgen.ir.dtypes", "DType")),
      python_program_(imported("popgen.ir.graph", "Program")()),
      table_(python_program_.attr("sizes")),
      node_key_(checked(PyUnicode_InternFromString("node"))) {
  for (const DTypeRow& row : dtype_table) {
    dtypes_.resize(static_cast<int>(row.dtype) + 1);
    dtypes_.back() = dtype_class_(static_cast<int>(row.dtype));
  }
  graphs_[&program.graph()] = python_program_.attr("graph");
}

Boxed Handles::boxed(nb::handle object, int depth) const {
  PyObject* raw = object.ptr();
  const nb::handle type = object.type();
  if (type.is(value_class_.type) || type.is(sym_class_)) return twin_of(scalar_twins_, raw);
  if (type.is(graph_class_)) return *twin_of(graph_twins_, raw);
  if (object.is_none()) return {};
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyLong_CheckExact(raw)) {
    int overflow = 0;
    const long long number = PyLong_AsLongLongAndOverflow(raw, &overflow);
    if (overflow) refuse_overflow();
    return number;
  }
  if (PyFloat_CheckExact(raw)) return PyFloat_AS_DOUBLE(raw);
  if (PyComplex_CheckExact(raw)) return Complex{PyComplex_RealAsDouble(raw), PyComplex_ImagAsDouble(raw)};
  if (type.is(dtype_class_)) return static_cast<DType>(PyLong_AsLong(raw));
  if (PyUnicode_CheckExact(raw)) return nb::cast<std::string>(object);
  if (depth == max_depth || !(PyList_Check(raw) || PyTuple_Check(raw))) return {Kind::foreign, {}};
  List<Boxed> items;
  items.reserve(PySequence_Fast_GET_SIZE(raw));
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(raw); ++i) {
    items.push_back(boxed(PySequence_Fast_GET_ITEM(raw, i), depth + 1));
  }
  return {Kind::list, std::move(items)};
}

nb::object Handles::object(const Boxed& boxed) {
  switch (boxed.kind()) {
    case Kind::none:
    case Kind::foreign: return nb::none();
    case Kind::scalar: return object(boxed.scalar());
    case Kind::string: return nb::cast(boxed.string());
    case Kind::dtype: return dtypes_[static_cast<int>(boxed.dtype())];
    case Kind::graph: return graph(boxed.graph());
    case Kind::list:
    case Kind::tuple: break;
  }
  const nb::object items = list_of(boxed.items(), [&](const Boxed& item) { return object(item); });
  return boxed.kind() == Kind::tuple ? nb::object(nb::tuple(items)) : items;
}

nb::object Handles::object(Scalar scalar) {
  switch (scalar.tag()) {
    case Scalar::Tag::boolean: return nb::bool_(scalar.integer() != 0);
    case Scalar::Tag::floating: return nb::float_(scalar.real());
    case Scalar::Tag::complex: return checked(PyComplex_FromDoubles(scalar.real(), scalar.imag()));
    case Scalar::Tag::value: return value(scalar.value());
    default: return size(scalar.size());
  }
}

nb::object Handles::key(std::string_view name) {
  nb::object& known = keys_[name.data()];
  if (!known) known = checked(PyUnicode_InternFromString(std::string(name).c_str()));
  return known;
}

nb::object Handles::value(Value value) {
  if (value->index >= values_.size()) values_.resize(program_.values.size());
  if (values_[value->index]) return values_[value->index];
  nb::object data = nb::none();
  if (value->data) data = nb::tuple(list_of(*value->data, [&](Scalar element) { return object(element); }));
  const nb::object twin = value_class_({dtypes_[static_cast<int>(value.dtype())], shape(value.shape()), Py_None,
                                        nb::cast(value->name), data, value->weak ? Py_True : Py_False});
  scalar_twins_.emplace(twin.ptr(), value);
  return values_[value->index] = twin;
}

nb::object Handles::shape(const Shape& sizes) {
  nb::object& twin = shapes_[sizes];
  if (!twin) twin = list_of(sizes, [&](Size one) { return size(one); });
  return twin;
}

nb::object Handles::values(const List<Value>& items) {
  return list_of(items, [&](Value item) { return value(item); });
}

nb::object Handles::size(Size size) {
  if (size.is_fixed()) return nb::int_(size.fixed());
  const std::size_t index = size.sym()->index;
  while (polynomials_.size() <= index) {
    const Sym& sym = program_.sizes.polynomials[polynomials_.size()];
    const nb::object twin = new_twin(sym);
    if (nb::cast<int>(twin.attr("index")) != sym.index) refuse("sizes were computed outside the back end");
    scalar_twins_.emplace(twin.ptr(), Size(sym));
    polynomials_.push_back(twin);
  }
  return polynomials_[index];
}

// An atom and the polynomial that is just that atom are made together.
nb::object Handles::new_twin(const Sym& sym) {
  if (const Atom* atom = sym.atom()) {
    const auto [low, high] = atom->bounds;
    if (atom->kind == Atom::Kind::symbol) return table_.attr("symbol")(atom->name, atom->example, low, high);
    return table_.attr("function")(key(name(atom->kind)), nb::tuple(shape(atom->operands)), low, high);
  }
  nb::dict terms;
  for (const auto& [monomial, factor] : sym.terms) {
    terms[nb::tuple(list_of(monomial, [](int index) { return nb::int_(index); }))] = factor;
  }
  return table_.attr("polynomial")(terms);
}

nb::object Handles::graph(const Graph& graph) {
  nb::object& twin = graphs_[&graph];
  if (!twin) {
    twin = graph_class_();
    graph_twins_.emplace(twin.ptr(), &graph);
  }
  return twin;
}

void Handles::add_node(const Node& node) {
  const nb::object inputs = list_of(node.inputs, [&](const auto& input) { return input ? value(*input) : nb::none(); });
  nb::dict attributes;
  for (const Attribute& attribute : node.attributes) attributes[key(attribute.name)] = object(attribute.value);
  const nb::object twin = node_class_({key(node.op), inputs, attributes, nb::int_(node.origin), values(node.outputs)});
  for (const Value output : node.outputs) nb::setattr(values_[output->index], node_key_, twin);
  nodes_.emplace(&node, twin);
}

nb::object Handles::finish() {
  const CollectorPause pause;
  if (!program_.sizes.polynomials.empty()) size(Size(program_.sizes.polynomials.back()));
  for (std::size_t i = 0; const Atom& atom : program_.sizes.atoms) {
    const nb::object twin = table_.attr("atoms")[i++];
    if (atom.source) twin.attr("source") = value(*atom.source);
    twin.attr("axis") = atom.axis;
  }
  nodes_.reserve(program_.nodes.size());
  while (nodes_.size() < program_.nodes.size()) add_node(program_.nodes[nodes_.size()]);
  for (const Graph& one : program_.graphs) {
    const nb::object twin = graph(one);
    twin.attr("inputs") = values(one.inputs);
    twin.attr("nodes") = list_of(one.nodes, [&](const Node* node) { return nodes_.at(node); });
    twin.attr("outputs") = values(one.outputs);
  }
  return python_program_;
}

}  // namespace popgen::python
