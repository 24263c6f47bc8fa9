// What symbolic sizes are made of. Atoms and polynomials are numbered as in Python, since the numbers reach the file.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "popgen/value.h"

namespace popgen {

class SizeTable;

// The indices of its atoms, sorted; empty for the constant term.
using Monomial = std::vector<int>;
using Terms = std::map<Monomial, std::int64_t>;

// A symbol, or a function of `operands`.
struct Atom {
  enum class Kind { symbol, floordiv, mod, min, max, broadcast, is_zero, is_natural };

  Kind kind;
  Shape operands;
  Bounds bounds;
  std::optional<std::int64_t> example;
  std::string name = {};
  // A symbol is read from `source` when the graph runs: it is the size of `axis`, or else the only element.
  std::optional<Value> source = {};
  std::optional<int> axis = {};
};

const char* name(Atom::Kind kind);

// A size that is not fixed.
struct Sym {
  SizeTable* table;
  const Terms& terms;
  int index;
  Bounds bounds;
  std::optional<std::int64_t> example;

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

  std::deque<Atom> atoms;
  std::deque<Sym> polynomials;
  // Whether the polynomial of an index was proved natural at a depth.
  std::map<std::pair<int, int>, bool> proofs;
  // How each function that was asked for is written, by its index.
  mutable std::map<int, std::string> texts;

 private:
  Size added(Atom atom);

  std::map<Terms, Size> by_terms_;
  std::map<std::vector<std::int64_t>, Size> functions_;
};

Terms terms_of(Size size);

}  // namespace popgen
