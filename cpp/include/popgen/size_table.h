// What symbolic sizes are made of. Atoms and polynomials are numbered as in Python, since the numbers reach the file.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>

#include "popgen/value.h"

namespace popgen {

class SizeTable;

// A longer polynomial becomes one `sum` atom, so that no step of arithmetic costs more than this.
inline constexpr std::size_t most_terms = 64;

// The indices of its atoms, sorted; empty for the constant term.
using Monomial = std::vector<int>;
using Terms = std::map<Monomial, std::int64_t>;

// A symbol, or a function of `operands`.
struct Atom {
  enum class Kind { symbol, floordiv, mod, min, max, broadcast, is_zero, is_natural, sum };

  Kind kind;
  Shape operands;
  Bounds bounds;
  std::optional<std::int64_t> example;
  std::string name = {};
  // A symbol is read from `source` when the graph runs: it is the size of `axis`, or else the only element.
  std::optional<Value> source = {};
  std::optional<int> axis = {};
  // Its value where each symbol is as near to 0 as its bounds allow.
  std::optional<std::int64_t> smallest = {};
};

const char* name(Atom::Kind kind);

// A size that is not fixed.
struct Sym {
  SizeTable* table;
  const Terms& terms;
  int index;
  Bounds bounds;
  std::optional<std::int64_t> example, smallest = {};
  // Whether it was proved natural, by the depth of the search.
  mutable std::map<Int, std::optional<bool>> proofs = {};

  // The atom that this size is, if it is no more than that.
  Atom* atom() const;
};

class SizeTable {
 public:
  SizeTable() = default;
  SizeTable(const SizeTable&) = delete;
  SizeTable& operator=(const SizeTable&) = delete;

  // A new symbol. With no name, it is called `u` and its number.
  Size symbol(std::string name, std::optional<std::int64_t> example, Bounds bounds);
  Size function(Atom::Kind kind, const Shape& operands, Bounds bounds);
  Size polynomial(Terms terms);
  // The polynomial, with its terms wrapped in one atom if they are many. They then no longer cancel.
  Size shortened(Terms terms);
  Size of_atom(int index) const;
  // The atoms that `size` is computed from, oldest first. It looks into none for which `is_known` holds.
  template <class Predicate>
  std::set<int> atoms_in(Size size, Predicate is_known) const;
  // The symbols that `size` is computed from.
  std::set<int> symbols_in(Size size) const;

  std::deque<Atom> atoms;
  std::deque<Sym> polynomials;
  // What the proof in progress has left.
  Int effort = 0;
  // How each function that was asked for is written, by its index.
  mutable std::map<int, std::string> texts;

 private:
  Size added(Atom atom);

  std::map<Terms, Size> by_terms_;
  std::map<std::vector<std::int64_t>, Size> functions_;
  mutable std::map<int, std::set<int>> symbols_;
};

Terms terms_of(Size size);

template <class Predicate>
std::set<int> SizeTable::atoms_in(Size size, Predicate is_known) const {
  std::set<int> reached;
  for (std::vector<Size> waiting{size}; !waiting.empty();) {
    const Size next = waiting.back();
    waiting.pop_back();
    if (next.is_fixed()) continue;
    for (const auto& term : next.sym()->terms) {
      for (const int index : term.first) {
        if (is_known(index) || !reached.insert(index).second) continue;
        waiting.insert(waiting.end(), atoms[index].operands.begin(), atoms[index].operands.end());
      }
    }
  }
  return reached;
}

}  // namespace popgen
