// Turns the nodes of a program into those of ONNX.
#include "popgen/printer.h"

#include <set>

#include "parameters.h"
#include "popgen/runtime.h"
#include "popgen/specified.h"

namespace popgen {
namespace {

using std::string;
using syntax::identifier;
using Names = List<string>;

// The last opset at which ONNX Runtime loads random operators. A graph that uses a newer operator gets a later one.
constexpr int base_opset = 21;

// The builder makes these itself, so no YAML describes them. A pass on the Python side removes a loop's `joined`.
constexpr Signature builder_operators[] = {
    {"check", "", "", 1, "condition: size", "message: string"},
    {"if", "If", "", 1, "flag: tensor", "then_branch: graph, else_branch: graph"},
    {"loop", "Loop", "", 1, "count: size, going: tensor, first: tensors", "body: graph, joined: ints"},
    {"custom_gradient", "", "", 1, "values: tensors", "backward: graph"},
};

string typed(Value value, const string& name) { return syntax::tensor_type(value.dtype(), value.shape()) + " " + name; }

class Printer {
 public:
  Printer(const Program& program, std::span<const Signature> custom)
      : program_(program), names_(program.values.size()) {
    for (const Signature& signature : builder_operators) signatures_[signature.name] = &signature;
    for (const Signature& signature : builtin_signatures()) signatures_[signature.name] = &signature;
    for (const Signature& signature : custom) signatures_[signature.name] = &signature;
  }

  string model(const string& name) {
    List<Value> inputs = program_.graph().inputs;
    inputs.insert(inputs.end(), program_.weights.begin(), program_.weights.end());
    for (const Value value : inputs) names_[value->index] = value->name.empty() ? "" : unique(value->name);
    Names outputs;
    for (const string& output : program_.output_names) outputs.push_back(unique(output));
    const string body = graph(identifier(name), inputs, program_.graph(), outputs);
    Names imports;
    for (const auto& [domain, version] : opsets_) imports.push_back(joined({"\"", domain, "\": ", text(Int(version))}));
    return joined({"<ir_version: 10, opset_import: [", join(", ", imports), "]>\n", body, "\n"});
  }

 private:
  // What an open graph has defined so far.
  struct Scope {
    Names lines, types;
    List<Value> values;
    std::map<string, string> constants;
    std::map<const Sym*, string> sizes;
  };

  string unique(const string& wanted) {
    string name = wanted;
    while (name.empty() || !taken_.insert(name).second)
      name = (wanted.empty() ? "v" : wanted + "_") + text(Int(count_++));
    return identifier(name);
  }

  const string& define(Value value) {
    scopes_.back().values.push_back(value);
    string& name = names_[value->index];
    if (name.empty()) name = unique("");
    return name;
  }

  void line(const Names& outputs, const string& op, const Names& attributes, const Names& inputs) {
    scopes_.back().lines.push_back(syntax::node(outputs, op, attributes, inputs));
  }

  // A node that the program does not have, with one output.
  string helper(const string& op, const Names& inputs, const Names& attributes = {}, const char* type = "int64[1]",
                const string& wanted = "") {
    const string name = unique(wanted);
    scopes_.back().types.push_back(joined({type, " ", name}));
    line({name}, op, attributes, inputs);
    return name;
  }

  string graph(const string& name, const List<Value>& inputs, const Graph& graph, Names output_names) {
    scopes_.emplace_back();
    Names formals, results;
    for (const Value value : inputs) formals.push_back(typed(value, define(value)));
    for (const Node* one : graph.nodes) node(*one);
    output_names.resize(graph.outputs.size());
    for (std::size_t i = 0; const Value value : graph.outputs) {
      const string output = output_names[i].empty() ? unique("") : output_names[i];
      line({output}, "Identity", {}, {name_of(value)});
      results.push_back(typed(value, output));
      ++i;
    }
    const Scope scope = std::move(scopes_.back());
    scopes_.pop_back();
    return syntax::graph(name, formals, results, scope.types, scope.lines, scopes_.size());
  }

  string attribute(const Boxed& value, const string& name) {
    switch (value.kind()) {
      case Boxed::Kind::string: return syntax::quoted(value.string());
      case Boxed::Kind::dtype: return std::to_string(static_cast<int>(value.dtype()));
      case Boxed::Kind::graph: return graph(unique(name), value.graph().inputs, value.graph(), {});
      case Boxed::Kind::scalar: return syntax::number_text(value.scalar());
      default: break;
    }
    Names items;
    for (const Boxed& item : value.items()) items.push_back(attribute(item, name));
    return joined({"[", join(", ", items), "]"});
  }

  string name_of(std::optional<Value> value) {
    if (!value) return "\"\"";
    return (*value)->data ? constant(value->dtype(), value->shape(), *(*value)->data) : names_[(*value)->index];
  }

  string constant(DType dtype, const Shape& shape, const List<Scalar>& elements) {
    const string literal = syntax::tensor(dtype, shape, elements);
    for (const Scope& scope : scopes_) {
      if (scope.constants.contains(literal)) return scope.constants.at(literal);
    }
    const string name = scopes_.back().constants[literal] = unique("");
    line({name}, "Constant", {"value = " + literal}, {});
    return name;
  }

  // A size as an int64 tensor of shape [1], named after its expression.
  string size(Size wanted) {
    if (wanted.is_fixed()) return constant(DType::int64, {1}, {wanted});
    const Sym& sym = *wanted.sym();
    if (const string* name = computed(sym)) return *name;
    // Its atoms come first, oldest first, since recursion through thousands of them would overflow the stack.
    const SizeTable& table = *sym.table;
    for (const int index : table.atoms_in(wanted, [&](int at) { return computed(*table.of_atom(at).sym()); })) {
      keep(table.of_atom(index), atom(table.atoms[index]));
    }
    return sym.atom() ? *computed(sym) : keep(wanted, polynomial(sym));
  }

  const string* computed(const Sym& sym) const {
    for (const Scope& scope : scopes_) {
      if (scope.sizes.contains(&sym)) return &scope.sizes.at(&sym);
    }
    return nullptr;
  }

  string keep(Size size, const string& name) {
    return scopes_.back().sizes[size.sym()] = helper("Identity", {name}, {}, "int64[1]", text(size));
  }

  string polynomial(const Sym& sym) {
    string sum;
    for (const auto& [monomial, factor] : sym.terms) {
      string product = factor != 1 || monomial.empty() ? size(factor) : "";
      for (const int index : monomial) {
        const string next = size(sym.table->of_atom(index));
        product = product.empty() ? next : helper("Mul", {product, next});
      }
      sum = sum.empty() ? product : helper("Add", {sum, product});
    }
    return sum;
  }

  string symbol(const Atom& atom) {
    if (atom.source && !atom.axis) return helper("Reshape", {name_of(atom.source), size(1)});
    // Its source may lie in a closed subgraph, so it is read from the first tensor in sight that has it.
    for (const Scope& scope : scopes_) {
      for (const Value value : scope.values) {
        for (Int axis = 0; const Size size : value.shape()) {
          if (!size.is_fixed() && size.sym()->atom() == &atom) {
            return helper("Shape", {name_of(value)}, {"start = " + text(axis), "end = " + text(axis + 1)});
          }
          axis = axis + 1;
        }
      }
    }
    refuse("the size `" + atom.name + "` is needed where no tensor has it");
  }

  string atom(const Atom& atom) {
    Names x;
    for (const Size operand : atom.operands) x.push_back(size(operand));
    const auto test = [&](const char* op, int bound) { return helper(op, {x[0], size(bound)}, {}, "bool[1]"); };
    switch (atom.kind) {
      case Atom::Kind::symbol: return symbol(atom);
      // Div truncates, so it gets an exact multiple.
      case Atom::Kind::floordiv: return helper("Div", {helper("Sub", {x[0], helper("Mod", x)}), x[1]});
      case Atom::Kind::mod: return helper("Mod", x);
      case Atom::Kind::min: return helper("Min", x);
      case Atom::Kind::max: return helper("Max", x);
      case Atom::Kind::is_zero: return helper("Cast", {test("Equal", 0)}, {"to = 7"});
      case Atom::Kind::is_natural: return helper("Cast", {test("GreaterOrEqual", 0)}, {"to = 7"});
      case Atom::Kind::sum: return x[0];
      case Atom::Kind::broadcast: break;
    }
    for (std::size_t i = 1; i < x.size(); ++i) x[0] = helper("Where", {test("Equal", 1), x[i], x[0]});
    return x[0];
  }

  // An operand that the IR holds among the attributes, as the tensor that ONNX wants.
  string operand(const Boxed& given, bool is_float = false) {
    if (given.kind() == Boxed::Kind::none) return name_of(std::nullopt);
    const bool is_list = given.kind() == Boxed::Kind::list;
    const DType dtype = is_float ? DType::float32 : DType::int64;
    List<Scalar> elements;
    bool is_fixed = true;
    for (const Boxed& item : is_list ? given.items() : List<Boxed>{given}) {
      is_fixed = is_fixed && item.scalar().is_number();
      elements.push_back(item.scalar().is_number() ? converted(item.scalar(), dtype) : item.scalar());
    }
    if (is_fixed) return constant(dtype, is_list ? Shape{elements.size()} : Shape{}, elements);
    Names parts;
    for (const Scalar element : elements) parts.push_back(size(element.size()));
    if (!is_list) return helper("Squeeze", {parts[0], size(0)}, {}, "int64");
    if (parts.size() == 1) return parts[0];
    return helper("Concat", parts, {"axis = 0"}, syntax::tensor_type(dtype, {parts.size()}).c_str());
  }

  void finish(const Node& node, const string& op, const Names& attributes, const Names& inputs) {
    Names outputs;
    for (const Value value : node.outputs) {
      outputs.push_back(define(value));
      scopes_.back().types.push_back(typed(value, outputs.back()));
    }
    line(outputs, op, attributes, inputs);
  }

  void node(const Node& node) {
    Names tensors;
    for (const auto& input : node.inputs) tensors.push_back(name_of(input));
    if (node.op == "size_tensor") {
      const Boxed& sizes = *node.find("values");
      return finish(node, "Identity", {}, {operand(node.outputs[0].rank() == 0 ? sizes.items()[0] : sizes)});
    }
    if (!signatures_.contains(node.op)) refuse(joined({"the IR has no operator `", node.op, "`"}));
    const Signature& signature = *signatures_.at(node.op);
    const auto given = [&](std::string_view name) { return rt::held(node, name); };
    Names inputs, attributes;
    std::size_t next = 0;
    for (const auto& [name, kind] : parse_parameters(signature.inputs)) {
      if (kind == "tensor") {
        inputs.push_back(next < tensors.size() ? tensors[next++] : name_of(std::nullopt));
      } else if (kind == "tensors") {
        while (next < tensors.size()) inputs.push_back(tensors[next++]);
      } else {
        // ONNX wants the `k` of TopK as a vector.
        const Boxed value = node.op == "top_k" ? Boxed(Boxed::Kind::list, {given(name)}) : given(name);
        inputs.push_back(operand(value, kind.starts_with("float")));
      }
    }
    for (const auto& [name, kind] : parse_parameters(signature.attributes)) {
      if (kind.starts_with("size")) {
        inputs.push_back(operand(given(name)));
      } else if (given(name).kind() != Boxed::Kind::none) {
        const std::string_view type = kind == "bool" || kind == "dtype" ? "int" : kind;
        attributes.push_back(joined({name, ": ", type, " = ", attribute(given(name), string(name))}));
      }
    }
    const bool is_ours = signature.onnx.empty();
    const std::string_view domain = is_ours ? "popgen" : signature.domain;
    opsets_[domain] = std::max({opsets_[domain], signature.since, 1});
    finish(node, joined({domain, domain.empty() ? "" : ".", is_ours ? node.op : signature.onnx}), attributes, inputs);
  }

  const Program& program_;
  std::map<std::string_view, const Signature*> signatures_;
  std::map<std::string_view, int> opsets_{{"", base_opset}};
  Names names_;
  std::set<string> taken_;
  int count_ = 0;
  std::deque<Scope> scopes_;
};

}  // namespace

string to_text(const Program& program, const string& name, std::span<const Signature> custom) {
  return Printer(program, custom).model(name);
}

}  // namespace popgen
