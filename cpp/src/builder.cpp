// Makes values and nodes.
#include "popgen/builder.h"

#include <algorithm>
#include <unordered_map>

#include "driver.h"
#include "popgen/error.h"
#include "popgen/program.h"
#include "popgen/runtime.h"
#include "popgen/specified.h"

namespace popgen {

struct Builder::State {
  struct Scope {
    Graph* graph;
    std::unordered_multimap<std::size_t, const Node*> shared = {};
  };

  Program program;
  List<Scope> scopes{{&program.graphs.front()}};
  // The subgraphs that are closed, and that no node holds yet.
  std::unordered_map<const Graph*, Scope> closed;
  std::unordered_multimap<std::size_t, Value> constants;
};

namespace {

std::size_t mixed(std::size_t seed, std::size_t next) { return (seed ^ seed >> 29) * 0x9E3779B97F4A7C15 + next; }

std::size_t key_of(const Node& node) {
  std::size_t key = std::hash<std::string_view>()(node.op);
  for (const auto& input : node.inputs) key = mixed(key, input ? (*input)->index + 1 : 0);
  for (const Attribute& attribute : node.attributes) key = mixed(key, hash(attribute.value));
  return key;
}

bool is_same(const Node& a, const Node& b) {
  return a.op == b.op && a.inputs == b.inputs &&
         std::equal(a.attributes.begin(), a.attributes.end(), b.attributes.begin(), b.attributes.end(),
                    [](const Attribute& left, const Attribute& right) { return identical(left.value, right.value); });
}

// The elements of a node whose inputs are all constants, where it need not stay.
std::optional<List<Scalar>> fold(const Node& node, DType dtype, const Shape& shape) {
  const auto is_constant = [](const auto& input) { return input && (*input)->data; };
  if (node.inputs.empty() || !std::ranges::all_of(node.inputs, is_constant)) return std::nullopt;
  return constants::fold(std::string(node.op), rt::as<List<Value>>(node.inputs), dtype, shape);
}

}  // namespace

const Boxed* Node::find(std::string_view name) const {
  for (const Attribute& attribute : attributes) {
    if (attribute.name == name) return &attribute.value;
  }
  return nullptr;
}

Builder::Builder() : state_(new State) {}

Builder::~Builder() { delete state_; }

const Program& Builder::program() const { return state_->program; }

Program& Builder::own_program() { return state_->program; }

void Builder::enter(Graph& graph) { state_->scopes.push_back({&graph}); }

void Builder::forget_shared() {
  for (auto& scope : state_->scopes) scope.shared.clear();
  state_->closed.clear();
  state_->constants.clear();
}

Graph& Builder::graph() const { return *state_->scopes.back().graph; }

Value Builder::new_value(DType dtype, Shape shape) {
  auto& values = state_->program.values;
  return Value(values.emplace_back(ValueData{dtype, std::move(shape), values.size()}));
}

Size Builder::symbol(std::string name, std::optional<std::int64_t> example, Bounds bounds) {
  return state_->program.sizes.symbol(std::move(name), example, bounds);
}

Value Builder::input(std::string name, DType dtype, Shape shape) {
  const Value value = new_value(dtype, std::move(shape));
  value->name = std::move(name);
  rt::bind_symbols(value);
  graph().inputs.push_back(value);
  return value;
}

Value Builder::weight(std::string name, DType dtype, Shape shape) {
  const Value value = new_value(dtype, std::move(shape));
  value->name = std::move(name);
  state_->program.weights.push_back(value);
  return value;
}

Value Builder::constant(List<Scalar> elements, DType dtype, const Shape& shape, bool weak) {
  std::size_t key = static_cast<std::size_t>(dtype);
  for (Scalar& element : elements) {
    element = converted(element, dtype);
    key = mixed(key, hash(element));
  }
  for (auto [entry, end] = state_->constants.equal_range(key); entry != end; ++entry) {
    const Value seen = entry->second;
    if (seen.dtype() == dtype && seen->weak == weak && seen.shape() == shape &&
        std::equal(elements.begin(), elements.end(), seen->data->begin(), seen->data->end(),
                   [](Scalar a, Scalar b) { return identical(a, b); })) {
      return seen;
    }
  }
  const Value value = new_value(dtype, shape);
  value->data = std::move(elements);
  value->weak = weak;
  state_->constants.emplace(key, value);
  return value;
}

void Builder::set_outputs(List<Value> values, List<std::string> names) {
  state_->program.graphs.front().outputs = std::move(values);
  state_->program.output_names = std::move(names);
}

Value Builder::size_tensor(const Shape& sizes, const Shape& shape) { return rt::size_tensor(*this, sizes, shape); }

Size Builder::item(Value value, std::optional<std::int64_t> example, std::int64_t low) {
  return rt::read_size(*this, value, example, low);
}

Value Builder::wrap(Scalar scalar) { return rt::wrap(*this, scalar); }

Value Builder::tensor(Scalar scalar, DType dtype) { return rt::as_tensor(*this, scalar, dtype); }

DType Builder::bind(std::string_view op, DTypeSet allowed, const List<NamedOperand>& operands) const {
  // Tensors of one allowed dtype need no rule, and are the most.
  const auto dtype_of = [](const NamedOperand& one) {
    const bool is_tensor = one.operand && one.operand->is_value() && !one.operand->value()->weak;
    return is_tensor ? std::optional(one.operand->value().dtype()) : std::nullopt;
  };
  const std::optional<DType> first = operands.empty() ? std::nullopt : dtype_of(operands[0]);
  const auto agrees = [&](const NamedOperand& one) { return !one.operand || dtype_of(one) == first; };
  if (first && allowed.contains(*first) && std::ranges::all_of(operands, agrees)) return *first;

  List<DType> members;
  for (const DTypeRow& row : dtype_table) {
    if (allowed.contains(row.dtype)) members.push_back(row.dtype);
  }
  List<std::string> names;
  List<std::optional<Scalar>> given;
  for (const auto& [name, operand] : operands) {
    names.emplace_back(name);
    given.push_back(operand);
  }
  return constants::bound(std::string(op), members, names, given, default_float);
}

List<Value> Builder::emit(std::string_view op, List<std::optional<Value>> inputs, List<Attribute> attributes,
                          const List<DType>& dtypes, Callback<List<Shape>> shapes, bool share) {
  if (driver) driver->check_operands(inputs);
  Node draft{op, std::move(inputs), std::move(attributes), origin};
  const std::size_t key = key_of(draft);
  for (auto scope = state_->scopes.rbegin(); scope != state_->scopes.rend(); ++scope) {
    for (auto [entry, end] = scope->shared.equal_range(key); share && entry != end; ++entry) {
      const Node& seen = *entry->second;
      if (is_same(seen, draft)) return driver ? driver->built(seen, false) : seen.outputs;
    }
  }
  Program& program = state_->program;
  const std::size_t symbols = program.sizes.atoms.size();
  List<Shape> sizes;
  try {
    sizes = shapes();
  } catch (const LoweringError& error) {
    refuse(joined({op, ": ", error.what()}));
  }
  if (auto elements = sizes.empty() ? std::nullopt : fold(draft, dtypes.at(0), sizes[0])) {
    return {constant(std::move(*elements), dtypes[0], sizes[0])};
  }
  if (program.nodes.size() >= max_nodes) {
    refuse("the graph has more than " + std::to_string(max_nodes) + " nodes, which is the limit");
  }
  Node& node = program.nodes.emplace_back(std::move(draft));
  const std::vector<Graph*> held = subgraphs(node);  // A node that has any comes with its new symbols made.
  for (Shape& shape : sizes) {
    const Value value = new_value(dtypes[std::min(node.outputs.size(), dtypes.size() - 1)], std::move(shape));
    value->node = &node;
    if (!held.empty() || program.sizes.atoms.size() > symbols) rt::bind_symbols(value);
    node.outputs.push_back(value);
  }
  for (const Graph* inner : held) state_->closed.erase(inner);
  graph().nodes.push_back(&node);
  if (share) state_->scopes.back().shared.emplace(key, &node);
  return driver ? driver->built(node, true) : node.outputs;
}

void Builder::check(Truth condition, const std::string& message) {
  if (condition != 1)
    emit("check", {}, {{"condition", condition}, {"message", message}}, {}, [] { return List<Shape>(); });
}

void Builder::open_graph() { state_->scopes.push_back({&state_->program.graphs.emplace_back()}); }

void Builder::reopen_graph(const Graph& graph) {
  auto entry = state_->closed.extract(&graph);
  if (!entry) refuse("only a closed subgraph that no node holds can be opened again");
  state_->scopes.push_back(std::move(entry.mapped()));
}

const Graph& Builder::close_graph(List<Value> outputs) {
  if (depth() == 0) refuse("no subgraph is open");
  Graph& closed = graph();
  state_->closed.emplace(&closed, std::move(state_->scopes.back()));
  state_->scopes.pop_back();
  closed.outputs = std::move(outputs);
  return closed;
}

std::size_t Builder::depth() const { return state_->scopes.size() - 1; }

}  // namespace popgen
