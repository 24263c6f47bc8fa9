// Offers each node of a program to the rules of one stage, as `popgen/passes/rewriting/driver.py` does.
#include "driver.h"

#include <algorithm>
#include <utility>

#include "popgen/site.h"
#include "popgen/specified.h"

namespace popgen {
namespace {

constexpr std::size_t deepest = 40;

List<Boxed> arguments(const Node& node, std::string_view places) {
  List<Boxed> result;
  while (!places.empty()) {
    const std::size_t end = std::min(places.find(' '), places.size());
    result.push_back(rt::held(node, places.substr(0, end)));
    places.remove_prefix(std::min(end + 1, places.size()));
  }
  return result;
}

}  // namespace

std::vector<Graph*> subgraphs(const Node& node) {
  std::vector<Graph*> found;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.value.kind() == Boxed::Kind::graph) found.push_back(const_cast<Graph*>(&attribute.value.graph()));
  }
  return found;
}

void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit) {
  for (const Node* node : graph.nodes) {
    for (const Graph* inner : subgraphs(*node)) for_each_node(*inner, visit);
    visit(*node);
  }
}

Driver::Driver(Builder& ir, const Target& target, const Settings& settings, std::string_view stage)
    : target(target), settings(settings), ir_(ir), stage_(stage) {
  ir.forget_shared();
  ir.driver = this;
  for (const Value output : ir.program().graph().outputs) ++uses_[output->index];
  for_each_node(ir.program().graph(), [&](const Node& node) {
    for (const auto& input : node.inputs) {
      if (input) ++uses_[(*input)->index];
    }
    for (const Graph* inner : subgraphs(node)) {
      for (const Value output : inner->outputs) ++uses_[output->index];
    }
  });
}

Driver::~Driver() {
  ir_.driver = nullptr;
  while (ir_.depth() > 0) ir_.close_graph(ir_.graph().outputs);
  ir_.forget_shared();
}

void Driver::run() {
  Program& program = ir_.own_program();
  walk(program.graphs.front());
  for (Atom& atom : program.sizes.atoms) {
    if (atom.source) atom.source = current(*atom.source);
  }
}

void Driver::walk(Graph& graph) {
  ir_.enter(graph);
  for (const Node* node : std::exchange(graph.nodes, {})) {
    for (auto& input : const_cast<Node*>(node)->inputs) {
      if (input) input = current(*input);
    }
    for (Graph* inner : subgraphs(*node)) walk(*inner);
    ir_.origin = node->origin;
    offer(*node);
  }
  List<Value> outputs;
  for (const Value output : graph.outputs) outputs.push_back(current(output));
  ir_.close_graph(std::move(outputs));
}

Value Driver::current(Value value) const {
  const auto found = replaced_.find(value->index);
  return found == replaced_.end() ? value : found->second;
}

void Driver::offer(const Node& node) {
  const auto values = rewritten(node);
  if (!values) return ir_.graph().nodes.push_back(&node);
  for (std::size_t i = 0; i < values->size(); ++i) {
    const Value now = (*values)[i], before = node.outputs[i];
    replaced_.emplace(before->index, now);
    const bool was_read = std::ranges::count(node.inputs, std::optional(now)) > 0;
    const auto inherited = uses_.find(before->index);
    const std::int64_t count = inherited == uses_.end() ? 0 : inherited->second;
    uses_[now->index] += count - was_read;
  }
}

Int Driver::uses(Value value) const {
  const auto found = uses_.find(value->index);
  return found == uses_.end() ? 1 : found->second;
}

std::optional<List<Value>> Driver::rewritten(const Node& node) {
  if (stage_.empty()) return node.op == "identity" ? std::optional(List<Value>{*node.inputs[0]}) : std::nullopt;
  const std::optional<DType> dtype = dtype_of(node);
  const bool is_legal = target.is_legal(node.op, dtype, settings.opset);
  if (only_illegal && is_legal && running_.empty()) return std::nullopt;
  for (const Rewrite* rule : rules_for(node.op)) {
    if (rule->on == (is_legal ? "illegal" : "legal") || (dtype && !rule->dtypes.contains(*dtype))) continue;
    try {
      if (auto values = applied(*rule, node, dtype)) return values;
    } catch (const LoweringError& error) {
      failures[&node] = rule->is_ours ? error.what() : joined({error.what(), " (in the rule `", rule->name, "`)"});
      return std::nullopt;
    }
  }
  if (!is_legal && stage_ == "legalise") failures[&node] = why_illegal(node.op, dtype);
  return std::nullopt;
}

const std::vector<const Rewrite*>& Driver::rules_for(std::string_view op) {
  const auto [entry, is_new] = rules_.try_emplace(op);
  if (is_new && signature(op)) {
    for (const Rewrite& rule : target.rules) {
      if (rule.stage == stage_ && (rule.op == op || rule.op == "*")) entry->second.push_back(&rule);
    }
    std::ranges::stable_sort(entry->second, std::greater(), &Rewrite::priority);
  }
  return entry->second;
}

std::optional<List<Value>> Driver::applied(const Rewrite& rule, const Node& node, std::optional<DType> dtype) {
  struct Running {
    Driver& driver;
    std::size_t depth;
    ~Running() {
      driver.running_.pop_back();
      while (driver.ir_.depth() > depth) driver.ir_.close_graph({});
    }
  };
  const List<const Node*>& nodes = ir_.graph().nodes;
  const std::size_t count = nodes.size();
  running_.emplace_back(&node, &rule);
  const Running running{*this, ir_.depth()};
  if (const std::size_t last = running_.size() - 1; last >= deepest) {
    std::size_t first = last;
    while (first > 0 && running_[first - 1].second != &rule) --first;
    throw cycle(first);
  }
  const bool widens = rule.widen && (dtype == DType::float16 || dtype == DType::bfloat16);
  auto values =
      widens ? rt::computed_in(ir_, DType::float32)
             : unboxing::unboxed<std::optional<List<Value>>>(rule.handler(ir_, arguments(node, rule.parameters)));
  if (!values || *values == node.outputs) return std::nullopt;
  if (!rt::can_replace(*values, node.outputs, rule.is_ours, &ir_.graph() == &ir_.program().graph())) {
    throw FaultyRule{
        {node.origin, faults::wrong_outputs(std::string(rule.name), *values, std::string(node.op), node.outputs)}};
  }
  for (std::size_t i = 0; i < values->size(); ++i) {
    const Value value = (*values)[i];
    if (std::find(nodes.begin() + count, nodes.end(), value->node) != nodes.end())
      value->shape = node.outputs[i].shape();
  }
  return values;
}

std::size_t Driver::running_at(const Node* node) const {
  return std::ranges::find(running_, node, [](const auto& entry) { return entry.first; }) - running_.begin();
}

void Driver::check_operands(const List<std::optional<Value>>& inputs) const {
  for (const auto& input : inputs) {
    if (input && running_at((*input)->node) < running_.size()) {
      throw FaultyRule{
          {ir_.origin, joined({"the rule `", rule().name, "` builds on the node that it replaces; use `kept()`."})}};
    }
  }
}

List<Value> Driver::built(const Node& node, bool is_new) {
  if (is_new) {
    ir_.graph().nodes.pop_back();
    offer(node);
  } else if (const std::size_t first = running_at(&node); first < running_.size()) {
    throw cycle(first);
  }
  List<Value> outputs;
  for (const Value output : node.outputs) outputs.push_back(current(output));
  return outputs;
}

Value Driver::append(Node draft, DType dtype, const Shape& shape) {
  Node& node = ir_.own_program().nodes.emplace_back(std::move(draft));
  node.outputs = {ir_.new_value(dtype, shape)};
  node.outputs[0]->node = &node;
  ir_.graph().nodes.push_back(&node);
  if (stage_ == "legalise" && !target.is_legal(node.op, dtype_of(node), settings.opset)) {
    failures[&node] = why_illegal(node.op, dtype_of(node));
  }
  return node.outputs[0];
}

FaultyRule Driver::cycle(std::size_t first) const {
  std::string names;
  for (std::size_t i = first; i <= running_.size(); ++i) {
    const Rewrite& rule = *running_[i < running_.size() ? i : first].second;
    names += joined({i > first ? " -> `" : "`", rule.name, "` (", rule.op, ")"});
  }
  return {{ir_.origin, "the rewrites go round in a cycle: " + names +
                           ". Make one of these operators legal, or let one of the rules decline."}};
}

const Signature* Driver::signature(std::string_view op) const {
  const auto found = target.signatures.find(op);
  return found == target.signatures.end() ? nullptr : found->second;
}

std::optional<DType> Driver::dtype_of(const Node& node) const {
  const Signature* known = signature(node.op);
  const std::size_t found = known ? known->data_inputs.find('T') : 0;
  const std::size_t position = found == std::string_view::npos ? 0 : found;
  if (position < node.inputs.size() && node.inputs[position]) return node.inputs[position]->dtype();
  return node.outputs.empty() ? std::nullopt : std::optional(node.outputs[0].dtype());
}

std::string Driver::why_illegal(std::string_view op, std::optional<DType> dtype) const {
  const std::string who = target.title.empty() ? "The target `" + target.name + "`" : target.title;
  const auto [first, last] = target.opsets.value_or(std::pair(0, -1));
  List<Int> opsets;
  for (int opset = first; opset <= last; ++opset) {
    if (target.is_legal(op, dtype, opset)) opsets.push_back(opset);
  }
  List<std::string> rules;
  for (const auto& [node, rule] : running_) rules.emplace_back(rule->name);
  return faults::why_illegal(ir_, who, std::string(op), dtype, opsets, rules);
}

}  // namespace popgen
