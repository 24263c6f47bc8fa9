// Targets, and the driver that applies their rewrites until a graph is legal.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <variant>

#include "popgen/builder.h"
#include "popgen/error.h"
#include "popgen/signature.h"

namespace popgen {

// The dtypes in which an operator is legal, from the opset `since` and below the opset `before`.
struct Legal {
  DTypeSet dtypes;
  int since, before;
};

// A row of a generated table: one `@rewrite`, for one operator or for `*`, in one stage.
struct Rewrite {
  std::string_view name, op;
  // What the handler takes: an input by its position, all inputs from a position on as `1:`, or an attribute.
  std::string_view parameters;
  std::string_view stage, on, group;
  DTypeSet dtypes;
  int priority;
  bool widen, is_ours;
  Boxed (*handler)(Builder& ir, const List<Boxed>& arguments);
};

using Options = std::map<std::string, std::variant<bool, std::int64_t, std::string>, std::less<>>;

// What a `target.yaml` says, with the rules of its folder and of those that it extends.
//
// `<popgen/target_NAME.h>` has a function that gives each of popgen's. For a user's folder, `<popgen/custom_target.h>`
// has `custom_target(base)`, where `base` is the target that the folder extends.
struct Target {
  Target();

  // These come before the rules that it has, at equal priority.
  void add(const std::vector<Rewrite>& rewrites);
  // The rows are not copied.
  void add(std::span<const Signature> operators);
  // Drops a group of rules.
  void skip(std::string_view group);
  bool is_legal(std::string_view op, std::optional<DType> dtype, int opset) const;

  std::string name, title;
  std::optional<std::pair<int, int>> opsets;
  // The stages of rules that `legalise` applies, in order.
  std::vector<std::string> stages;
  Options options;
  std::map<std::string_view, std::vector<Legal>> legal;
  std::map<std::string_view, const Signature*> signatures;
  std::vector<Rewrite> rules;
};

// A text about a node, with the node's `origin`.
struct Remark {
  int origin;
  std::string text;
};

// What the target lacks. The message has a line for each remark.
class IllegalNodes : public LoweringError {
 public:
  IllegalNodes(const std::string& message, std::vector<Remark> remarks)
      : LoweringError(message), remarks(std::move(remarks)) {}

  std::vector<Remark> remarks;
};

struct Settings {
  int opset = 20;
  // Options of the target that differ from their defaults.
  Options options = {};
  // The answers to `fact(name, t)`. Those that a `target.yaml` names are written in Python.
  std::map<std::string, std::function<bool(Value)>, std::less<>> facts = {};
  // Names an origin in messages.
  std::function<std::string(int origin)> place = {};
};

// Rewrites the builder's program, whose outputs are set, until it is legal, and drops its identities and dead nodes.
// Returns the notes of the rules. Throws `IllegalNodes` with all the nodes that no rule can make legal.
std::vector<Remark> legalise(Builder& ir, const Target& target, const Settings& settings = {});

}  // namespace popgen
