// Checks the arguments of a call, and hands it to its handler.
#include "popgen/lowering.h"

#include <set>
#include <unordered_map>

#include "parameters.h"
#include "popgen/runtime.h"

namespace popgen {
namespace {

struct Entry {
  const Lowering* row;
  List<Parameter> parameters;
};

// `kind` is a type of the spec language, with `?` for an optional and `[]` for a list: `tensor?[]`.
void accept(Builder& ir, std::string_view parameter, std::string_view kind, Boxed& argument) {
  using Kind = Boxed::Kind;
  if (kind.ends_with('?')) {
    if (argument.kind() != Kind::none) accept(ir, parameter, kind.substr(0, kind.size() - 1), argument);
    return;
  }
  if (kind.ends_with(']') && (argument.kind() == Kind::list || argument.kind() == Kind::tuple)) {
    List<Boxed> items = argument.items();
    for (Boxed& item : items) accept(ir, parameter, kind.substr(0, kind.size() - 2), item);
    argument = Boxed(Kind::list, std::move(items));
  } else if (auto scalar = argument.kind() == Kind::scalar ? rt::accepted(ir, std::string(kind), argument.scalar())
                                                           : std::nullopt) {
    argument = *scalar;
  } else if (!(kind == "string" && argument.kind() == Kind::string) &&
             !(kind == "dtype" && argument.kind() == Kind::dtype)) {
    refuse(joined({"the argument `", parameter, "` must be of type ", kind}));
  }
}

}  // namespace

struct Table::Entries : std::unordered_map<std::string_view, Entry> {};

Table::Table() : entries_(new Entries) {
  for (const Lowerings rows : builtin_lowerings()) add(rows);
}

Table::~Table() { delete entries_; }

void Table::add(Lowerings rows) {
  for (const Lowering& row : rows) (*entries_)[row.name] = {&row, parse_parameters(row.parameters)};
}

const Lowering* Table::find(std::string_view name) const {
  const auto found = entries_->find(name);
  return found == entries_->end() ? nullptr : found->second.row;
}

List<const Lowering*> Table::rows() const {
  List<const Lowering*> result;
  for (const auto& [name, entry] : *entries_) result.push_back(entry.row);
  return result;
}

Boxed Table::lower(Builder& ir, std::string_view name, List<Boxed> arguments) const {
  const auto found = entries_->find(name);
  if (found == entries_->end()) {
    std::set<std::string_view> overloads;
    for (const auto& [other, entry] : *entries_) {
      if (other.substr(0, other.find('.')) == name) overloads.insert(other);
    }
    std::string advice;
    for (const std::string_view other : overloads) advice += joined({advice.empty() ? "; name " : " or ", other});
    refuse(joined({"there is no spec for ", name, advice}));
  }
  const auto& [row, parameters] = found->second;
  if (arguments.size() != parameters.size()) {
    refuse(joined({name, " takes ", text(Int(parameters.size())), " arguments, not ", text(Int(arguments.size()))}));
  }
  ir.writes.clear();
  for (std::size_t i = 0; i < arguments.size(); ++i) accept(ir, parameters[i].name, parameters[i].kind, arguments[i]);
  const std::size_t depth = ir.depth();
  const bool differentiating = ir.differentiating;
  try {
    Boxed result = row->handler(ir, arguments);
    ir.differentiating = differentiating;
    return result;
  } catch (...) {
    ir.differentiating = differentiating;
    while (ir.depth() > depth) ir.close_graph({});
    throw;
  }
}

namespace unboxing {

void unbox(const Boxed& boxed, Value& into) { into = boxed.value(); }
void unbox(const Boxed& boxed, Scalar& into) { into = boxed.scalar(); }
void unbox(const Boxed& boxed, Size& into) { into = boxed.scalar().size(); }
void unbox(const Boxed& boxed, Int& into) { into = boxed.scalar().integer(); }
void unbox(const Boxed& boxed, double& into) { into = boxed.scalar().real(); }
void unbox(const Boxed& boxed, bool& into) { into = boxed.scalar().integer() != 0; }
void unbox(const Boxed& boxed, std::string& into) { into = boxed.string(); }
void unbox(const Boxed& boxed, DType& into) { into = boxed.dtype(); }

}  // namespace unboxing
}  // namespace popgen
