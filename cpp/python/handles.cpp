// Converts between Python objects and boxes.
#include "handles.h"

#include <nanobind/stl/optional.h>

#include "popgen/error.h"

namespace popgen::python {
namespace {

using Kind = Boxed::Kind;

// No parameter has lists nested deeper than this, and a list may hold itself.
constexpr int max_depth = 4;

nb::object imported(const char* module, const char* name) { return nb::module_::import_(module).attr(name); }

nb::object checked(PyObject* object) {
  if (!object) throw nb::python_error();
  return nb::steal(object);
}

nb::object string(std::string_view text) { return checked(PyUnicode_FromStringAndSize(text.data(), text.size())); }

// Setting an attribute by an interned name skips making and hashing a string each time.
void assign(nb::handle object, nb::handle name, nb::handle value) {
  if (PyObject_SetAttr(object.ptr(), name.ptr(), value.ptr())) throw nb::python_error();
}

}  // namespace

Handles::Handles(const Program& program)
    : program_(program),
      value_class_(imported("popgen.ir.graph", "Value")),
      node_class_(imported("popgen.ir.graph", "Node")),
      graph_class_(imported("popgen.ir.graph", "Graph")),
      sym_class_(imported("popgen.ir.sizes", "Sym")),
      atom_class_(imported("popgen.ir.sizes", "Atom")),
      dtype_class_(imported("popgen.ir.dtypes", "DType")),
      python_program_(imported("popgen.ir.graph", "Program")()),
      table_(python_program_.attr("sizes")) {
  for (const DType dtype : all_dtypes) {
    dtypes_.resize(static_cast<int>(dtype) + 1);
    dtypes_.back() = dtype_class_(static_cast<int>(dtype));
  }
  graphs_[&program.graph()] = python_program_.attr("graph");
}

Boxed Handles::boxed(nb::handle object, int depth) const {
  PyObject* raw = object.ptr();
  const nb::handle type = object.type();
  if (type.is(value_class_) || type.is(sym_class_) || type.is(graph_class_)) {
    const auto found = twins_.find(raw);
    if (found == twins_.end()) refuse("a value, a size or a graph was not made by this back end");
    return found->second;
  }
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
  if (PyUnicode_CheckExact(raw)) {
    Py_ssize_t length = 0;
    const char* letters = PyUnicode_AsUTF8AndSize(raw, &length);
    if (!letters) throw nb::python_error();
    return std::string(letters, length);
  }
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
    case Kind::string: return string(boxed.string());
    case Kind::dtype: return dtypes_[static_cast<int>(boxed.dtype())];
    case Kind::graph: return graph(boxed.graph());
    case Kind::list:
    case Kind::tuple: break;
  }
  nb::list items;
  for (const Boxed& item : boxed.items()) items.append(object(item));
  if (boxed.kind() == Kind::tuple) return nb::tuple(items);
  return items;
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
  nb::object& known = keys_[name];
  if (!known) known = checked(PyUnicode_InternFromString(std::string(name).c_str()));
  return known;
}

nb::object Handles::value(Value value) {
  if (value->index >= values_.size()) values_.resize(program_.values.size());
  if (values_[value->index]) return values_[value->index];
  nb::list shape;
  for (const Size one : value.shape()) shape.append(size(one));
  const nb::object twin = value_class_(dtypes_[static_cast<int>(value.dtype())], shape);
  if (!value->name.empty()) assign(twin, key("name"), string(value->name));
  if (value->weak) assign(twin, key("weak"), Py_True);
  if (value->data) {
    nb::list elements;
    for (const Scalar element : *value->data) elements.append(object(element));
    assign(twin, key("data"), nb::tuple(elements));
  }
  twins_.emplace(twin.ptr(), value);
  return values_[value->index] = twin;
}

nb::list Handles::values(const List<Value>& items) {
  nb::list twins;
  for (const Value item : items) twins.append(value(item));
  return twins;
}

nb::object Handles::size(Size size) {
  if (size.is_fixed()) return nb::int_(size.fixed());
  const std::size_t index = size.sym()->index;
  while (polynomials_.size() <= index) add_polynomial(program_.sizes.polynomials[polynomials_.size()]);
  return polynomials_[index];
}

void Handles::add_polynomial(const Sym& sym) {
  // An atom and the polynomial that is just that atom are made together.
  const bool is_new_atom =
      atoms_.size() < program_.sizes.atoms.size() && sym.atom() == &program_.sizes.atoms[atoms_.size()];
  if (is_new_atom) add_atom(*sym.atom());
  nb::dict terms;
  for (const auto& [monomial, factor] : sym.terms) {
    nb::list indices;
    for (const int index : monomial) indices.append(index);
    terms[nb::tuple(indices)] = factor;
  }
  const nb::object twin = table_.attr("polynomial")(terms);
  if (nb::cast<int>(twin.attr("index")) != sym.index) refuse("sizes were computed outside the back end");
  if (is_new_atom && sym.atom()->kind != Atom::Kind::symbol) {
    table_.attr("functions")[nb::make_tuple(atoms_.back().attr("kind"), atoms_.back().attr("operands"))] = twin;
  }
  twins_.emplace(twin.ptr(), Size(sym));
  polynomials_.push_back(twin);
}

void Handles::add_atom(const Atom& atom) {
  nb::list operands;
  for (const Size operand : atom.operands) operands.append(size(operand));
  const nb::object twin =
      atom_class_(key(name(atom.kind)), nb::tuple(operands), atom.bounds.low, atom.bounds.high, atom.example);
  twin.attr("name") = string(atom.name);
  table_.attr("atoms").attr("append")(twin);
  atoms_.push_back(twin);
}

nb::object Handles::graph(const Graph& graph) {
  nb::object& twin = graphs_[&graph];
  if (!twin) {
    twin = graph_class_();
    twins_.emplace(twin.ptr(), graph);
  }
  return twin;
}

void Handles::add_node(const Node& node) {
  nb::list inputs;
  for (const auto& input : node.inputs) inputs.append(input ? value(*input) : nb::none());
  nb::dict attributes;
  for (const Attribute& attribute : node.attributes) attributes[key(attribute.name)] = object(attribute.value);
  const nb::object twin = node_class_(key(node.op), inputs, attributes, node.origin);
  const nb::list outputs = values(node.outputs);
  for (const nb::handle output : outputs) assign(output, key("node"), twin);
  assign(twin, key("outputs"), outputs);
  nodes_.emplace(&node, twin);
}

nb::object Handles::finish() {
  if (!program_.sizes.polynomials.empty()) size(Size(program_.sizes.polynomials.back()));
  for (std::size_t i = 0; const Atom& atom : program_.sizes.atoms) {
    const nb::object twin = atoms_[i++];
    if (atom.source) twin.attr("source") = value(*atom.source);
    twin.attr("axis") = atom.axis;
  }
  nodes_.reserve(program_.nodes.size());
  while (nodes_.size() < program_.nodes.size()) add_node(program_.nodes[nodes_.size()]);
  for (const Graph& one : program_.graphs) {
    nb::list nodes;
    for (const Node* node : one.nodes) nodes.append(nodes_.at(node));
    const nb::object twin = graph(one);
    twin.attr("inputs") = values(one.inputs);
    twin.attr("nodes") = nodes;
    twin.attr("outputs") = values(one.outputs);
  }
  return python_program_;
}

}  // namespace popgen::python
