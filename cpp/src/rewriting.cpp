// Takes a program through the stages of its target.
#include <algorithm>
#include <unordered_set>

#include "driver.h"
#include "popgen/instances.h"

namespace popgen {
namespace {

// Sweeps graphs backwards, and keeps what is read.
struct Sweep {
  const SizeTable& sizes;
  std::unordered_set<std::size_t> values = {};
  std::unordered_set<int> atoms = {};

  void graph(Graph& swept) {
    for (const Value output : swept.outputs) values.insert(output->index);
    std::vector<const Node*> kept;
    for (auto node = swept.nodes.rbegin(); node != swept.nodes.rend(); ++node) {
      if (!is_live(**node)) continue;
      kept.push_back(*node);
      for (const auto& input : (*node)->inputs) {
        if (input) values.insert((*input)->index);
      }
      for (const Attribute& attribute : (*node)->attributes) read(attribute.value);
      for (Graph* inner : subgraphs(**node)) graph(*inner);
    }
    swept.nodes.assign(kept.rbegin(), kept.rend());
  }

  bool is_live(const Node& node) const {
    bool is_needed = node.op == "check";
    for (const Value output : node.outputs) is_needed |= values.contains(output->index);
    if (is_needed) return true;
    for (const Graph* inner : subgraphs(node))
      for_each_node(*inner, [&](const Node& one) { is_needed |= one.op == "check"; });
    return is_needed;
  }

  void read(const Boxed& attribute) {
    if (attribute.kind() == Boxed::Kind::list) {
      for (const Boxed& item : attribute.items()) read(item);
    } else if (attribute.kind() == Boxed::Kind::scalar && attribute.scalar().tag() == Scalar::Tag::symbolic) {
      for (const int index : sizes.atoms_in(attribute.scalar().size(), [&](int one) { return atoms.contains(one); })) {
        atoms.insert(index);
        if (const auto& source = sizes.atoms[index].source) values.insert((*source)->index);
      }
    }
  }
};

std::string located(const Settings& settings, const Remark& remark) {
  return settings.place && remark.origin >= 0 ? settings.place(remark.origin) + ": " + remark.text : remark.text;
}

void report(Builder& ir, const Settings& settings, const std::unordered_map<const Node*, std::string>& failures) {
  std::vector<Remark> remarks;
  std::unordered_set<std::string> lines;
  std::string message;
  for_each_node(ir.program().graph(), [&](const Node& node) {
    const auto found = failures.find(&node);
    if (found == failures.end()) return;
    const std::string line = located(settings, remarks.emplace_back(Remark{node.origin, found->second}));
    if (lines.insert(line).second) message += (message.empty() ? "" : "\n") + line;
  });
  if (!remarks.empty()) throw IllegalNodes(message, std::move(remarks));
}

}  // namespace

Target::Target() {
  for (const Signature& row : builtin_signatures()) {
    signatures[row.name] = &row;
    legal[row.name] = {};
  }
}

void Target::add(const std::vector<Rewrite>& rewrites) {
  rules.insert(rules.begin(), rewrites.begin(), rewrites.end());
}

void Target::add(std::span<const Signature> operators) {
  for (const Signature& row : operators) signatures[row.name] = &row;
}

void Target::skip(std::string_view group) {
  std::erase_if(rules, [&](const Rewrite& rule) { return rule.group == group; });
}

bool Target::is_legal(std::string_view op, std::optional<DType> dtype, int opset) const {
  const auto found = legal.find(op);
  return found == legal.end() || std::ranges::any_of(found->second, [&](const Legal& row) {
           return (!dtype || row.dtypes.contains(*dtype)) && row.since <= opset && opset < row.before;
         });
}

void Driver::remove_dead(Builder& ir) {
  Program& program = ir.own_program();
  Sweep sweep{program.sizes};
  sweep.graph(program.graphs.front());
  std::erase_if(program.weights, [&](Value weight) { return !sweep.values.contains(weight->index); });
  ir.forget_shared();
}

std::vector<Remark> legalise(Builder& ir, const Target& target, const Settings& settings) {
  if (ir.depth() > 0) refuse("a subgraph is still open");
  if (const auto opsets = target.opsets;
      opsets && (settings.opset < opsets->first || settings.opset > opsets->second)) {
    refuse(joined({"the opset is ", std::to_string(settings.opset), ", but must be from ",
                   std::to_string(opsets->first), " to ", std::to_string(opsets->second)}));
  }
  for (const auto& [name, value] : settings.options) {
    const auto found = target.options.find(name);
    if (found == target.options.end()) refuse(joined({"The target `", target.name, "` has no option `", name, "`."}));
    if (found->second.index() != value.index()) refuse(joined({"The option `", name, "` is of another type."}));
  }
  std::vector<Remark> notes;
  const auto apply = [&](std::string_view stage, bool only_illegal) {
    Driver driver(ir, target, settings, stage);
    driver.only_illegal = only_illegal;
    try {
      driver.run();
    } catch (const FaultyRule& fault) {
      refuse(located(settings, fault));
    }
    Driver::remove_dead(ir);
    report(ir, settings, driver.failures);
    notes.insert(notes.end(), driver.notes.begin(), driver.notes.end());
  };
  Driver::remove_dead(ir);
  bool was_legal = false;
  for (const std::string& stage : target.stages) {
    apply(stage, false);
    if (was_legal) apply("legalise", true);  // A late stage may build what the target lacks.
    was_legal |= stage == "legalise";
  }
  if (!was_legal) apply("legalise", false);
  apply("", false);  // The stage with no name drops identities.
  return notes;
}

}  // namespace popgen
