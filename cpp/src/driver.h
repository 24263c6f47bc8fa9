// The walk that offers each node of a program to the rules of one stage.
#pragma once

#include <random>
#include <unordered_map>

#include "popgen/program.h"
#include "popgen/rewriting.h"

namespace popgen {

// The rules themselves are wrong, so the walk cannot go on.
struct FaultyRule : Remark {};

// While it lasts, the builder hands it each node that a rule builds.
class Driver {
 public:
  Driver(Builder& ir, const Target& target, const Settings& settings, std::string_view stage);
  Driver(const Driver&) = delete;
  ~Driver();

  // With no stage, it drops identities.
  void run();
  // Drops the nodes that no output and no check needs, and the weights that none reads.
  static void remove_dead(Builder& ir);

  // The builder calls these around `emit`. A new node is the last of the open graph.
  void check_operands(const List<std::optional<Value>>& inputs) const;
  List<Value> built(const Node& node, bool is_new);

  // The node whose rule is running, and that rule.
  const Node& node() const { return *running_.back().first; }
  const Rewrite& rule() const { return *running_.back().second; }
  // The dtype that picks a node's kernel: that of its data, or else of its first input or output.
  std::optional<DType> dtype_of(const Node& node) const;
  const Signature* signature(std::string_view op) const;
  // Appends a node with one output, which no rule is offered.
  Value append(Node node, DType dtype, const Shape& shape);
  Int uses(Value value) const;

  const Target& target;
  const Settings& settings;
  // Whether the legal nodes that the graph has already are left alone.
  bool only_illegal = false;
  std::vector<Remark> notes;
  std::optional<std::mt19937> random;
  // Why each of these must not stay.
  std::unordered_map<const Node*, std::string> failures;

 private:
  void walk(Graph& graph);
  void offer(const Node& node);
  std::optional<List<Value>> rewritten(const Node& node);
  std::optional<List<Value>> applied(const Rewrite& rule, const Node& node, std::optional<DType> dtype);
  const std::vector<const Rewrite*>& rules_for(std::string_view op);
  std::string why_illegal(std::string_view op, std::optional<DType> dtype) const;
  // The rules that are running, from the one at `first` on.
  FaultyRule cycle(std::size_t first) const;
  // Where a node is among those that are running, or their number.
  std::size_t running_at(const Node* node) const;
  Value current(Value value) const;

  Builder& ir_;
  std::string_view stage_;
  std::vector<std::pair<const Node*, const Rewrite*>> running_;
  std::unordered_map<std::string_view, std::vector<const Rewrite*>> rules_;
  // These are by the index of a value.
  std::unordered_map<std::size_t, Value> replaced_;
  std::unordered_map<std::size_t, std::int64_t> uses_;
};

// The subgraphs that a node holds. The builder owns them, and only a driver changes them.
std::vector<Graph*> subgraphs(const Node& node);
// Each node of `graph`, after those of its subgraphs.
void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit);

}  // namespace popgen
