// Interns polynomials, and does their arithmetic.
#include "popgen/size_table.h"

#include <algorithm>
#include <iterator>

#include "popgen/runtime.h"
#include "popgen/specified.h"

namespace popgen {
namespace {

using Example = std::optional<std::int64_t>;

Bounds clamped(Bounds bounds) {
  return {std::clamp(bounds.low, -huge, huge - 1), std::clamp(bounds.high, 1 - huge, huge)};
}

void measure(Sym& sym) {
  if (const Atom* atom = sym.atom()) {
    std::tie(sym.bounds, sym.example, sym.smallest) = std::tie(atom->bounds, atom->example, atom->smallest);
  } else {
    std::tie(sym.bounds.low, sym.bounds.high, sym.example, sym.smallest) =
        rt::as<std::tuple<std::int64_t, std::int64_t, Example, Example>>(sizes::measures(Size(sym)));
  }
}

SizeTable& shared_table(const Sym& a, Size b) {
  if (!b.is_fixed() && b.sym()->table != a.table) refuse("the sizes belong to different programs");
  return *a.table;
}

Size plus(const Sym& a, Size b, bool subtract) {
  if (b == 0) return Size(a);
  Terms terms = a.terms;
  for (const auto& [monomial, factor] : terms_of(b)) {
    std::int64_t& sum = terms[monomial];
    sum = (subtract ? Int(sum) - factor : Int(sum) + factor).value();
  }
  return shared_table(a, b).shortened(std::move(terms));
}

Size times(const Sym& a, Size b) {
  if (b == 1) return Size(a);
  Terms terms;
  const Terms others = terms_of(b);
  for (const auto& [left, m] : a.terms) {
    for (const auto& [right, n] : others) {
      Monomial monomial;
      std::merge(left.begin(), left.end(), right.begin(), right.end(), std::back_inserter(monomial));
      std::int64_t& sum = terms[monomial];
      sum = (Int(sum) + Int(m) * n).value();
    }
  }
  return shared_table(a, b).shortened(std::move(terms));
}

}  // namespace

const char* name(Atom::Kind kind) {
  constexpr const char* names[] = {"symbol",    "floordiv", "mod",        "min", "max",
                                   "broadcast", "is_zero",  "is_natural", "sum"};
  return names[static_cast<int>(kind)];
}

Atom* Sym::atom() const {
  const auto& [monomial, factor] = *terms.begin();
  return terms.size() == 1 && monomial.size() == 1 && factor == 1 ? &table->atoms[monomial[0]] : nullptr;
}

Size SizeTable::symbol(std::string name, Example example, Bounds bounds) {
  if (name.empty()) name.append("u").append(std::to_string(atoms.size()));
  const std::int64_t smallest = std::min(std::max<std::int64_t>(0, bounds.low), bounds.high);
  return added({Atom::Kind::symbol, {}, clamped(bounds), example, std::move(name), {}, {}, smallest});
}

Size SizeTable::function(Atom::Kind kind, const Shape& operands, Bounds bounds) {
  if (bounds.low == bounds.high) return bounds.low;
  std::vector<std::int64_t> key{static_cast<int>(kind)};
  for (const Size operand : operands) {
    key.push_back(operand.is_fixed() ? -1 : operand.sym()->index);
    key.push_back(operand.fixed());
  }
  const auto [entry, is_new] = functions_.try_emplace(std::move(key));
  if (is_new) {
    const auto [example, smallest] = rt::as<std::tuple<Example, Example>>(sizes::function_values(name(kind), operands));
    entry->second = added({kind, operands, clamped(bounds), example, {}, {}, {}, smallest});
  }
  return entry->second;
}

Size SizeTable::polynomial(Terms terms) {
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  if (terms.empty()) return 0;
  if (terms.rbegin()->first.empty()) return terms.begin()->second;
  const auto [entry, is_new] = by_terms_.try_emplace(std::move(terms));
  if (is_new) {
    entry->second = Size(polynomials.emplace_back(Sym{this, entry->first, int(polynomials.size()), {}, {}}));
    measure(polynomials.back());
  }
  return entry->second;
}

Size SizeTable::shortened(Terms terms) {
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  if (terms.size() - terms.count({}) <= most_terms) return polynomial(std::move(terms));
  const std::int64_t constant = terms[{}];
  terms.erase(Monomial{});
  const Size whole = polynomial(std::move(terms));
  return function(Atom::Kind::sum, {whole}, bounds(whole)) + constant;
}

Size SizeTable::of_atom(int index) const { return by_terms_.at({{Monomial{index}, 1}}); }

std::set<int> SizeTable::symbols_in(Size size) const {
  const auto united = [&](const Shape& parts) {
    std::set<int> found;
    for (const Size part : parts) {
      for (const auto& term : terms_of(part)) {
        for (const int index : term.first) found.insert(symbols_[index].begin(), symbols_[index].end());
      }
    }
    return found;
  };
  for (const int index : atoms_in(size, [&](int at) { return symbols_.contains(at); })) {
    symbols_[index] = atoms[index].operands.empty() ? std::set{index} : united(atoms[index].operands);
  }
  return united({size});
}

Size SizeTable::added(Atom atom) {
  atoms.push_back(std::move(atom));
  return polynomial({{Monomial{static_cast<int>(atoms.size()) - 1}, 1}});
}

Terms terms_of(Size size) { return size.is_fixed() ? Terms{{Monomial{}, size.fixed()}} : size.sym()->terms; }

Example example_of(Size size) { return size.is_fixed() ? size.fixed() : size.sym()->example; }

Bounds bounds(Size size) { return size.is_fixed() ? clamped({size.fixed(), size.fixed()}) : size.sym()->bounds; }

Size operator+(Size a, Size b) {
  if (!a.is_fixed()) return plus(*a.sym(), b, false);
  return b.is_fixed() ? Int(a.fixed()) + Int(b.fixed()) : plus(*b.sym(), a, false);
}

Size operator-(Size a, Size b) {
  if (!a.is_fixed()) return plus(*a.sym(), b, true);
  return b.is_fixed() ? Int(a.fixed()) - Int(b.fixed()) : -b + a;
}

Size operator*(Size a, Size b) {
  if (!a.is_fixed()) return times(*a.sym(), b);
  return b.is_fixed() ? Int(a.fixed()) * Int(b.fixed()) : times(*b.sym(), a);
}

Size operator-(Size a) { return a * Size(-1); }

}  // namespace popgen
