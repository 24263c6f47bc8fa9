// Interns polynomials, and does their arithmetic.
#include "popgen/size_table.h"

#include <algorithm>
#include <iterator>
#include <limits>

#include "popgen/error.h"
#include "popgen/specified.h"

namespace popgen {
namespace {

using Wide = __int128;
using Example = std::optional<std::int64_t>;

Example if_fits(Wide value) {
  const auto narrow = static_cast<std::int64_t>(value);
  return narrow == value ? Example(narrow) : std::nullopt;
}

Bounds clamped(Wide low, Wide high) {
  return {static_cast<std::int64_t>(std::clamp<Wide>(low, -huge, huge - 1)),
          static_cast<std::int64_t>(std::clamp<Wide>(high, 1 - huge, huge))};
}

Example evaluated(Atom::Kind kind, const Shape& operands, Example (*value_of)(Size)) {
  List<Int> known;
  for (const Size operand : operands) {
    const Example example = value_of(operand);
    if (!example) return std::nullopt;
    known.push_back(*example);
  }
  const std::optional<Int> value = sizes::value_of(name(kind), known);
  return value ? Example(value->value()) : std::nullopt;
}

Sym measured(SizeTable& table, const Terms& terms) {
  Sym sym{&table, terms, static_cast<int>(table.polynomials.size()), {0, 0}, 0};
  for (const auto& [monomial, factor] : terms) {
    Bounds term = clamped(factor, factor);
    Example part = factor;
    for (const int index : monomial) {
      const Atom& atom = table.atoms[index];
      const auto [least, most] = std::minmax({Wide{term.low} * atom.bounds.low, Wide{term.low} * atom.bounds.high,
                                              Wide{term.high} * atom.bounds.low, Wide{term.high} * atom.bounds.high});
      term = clamped(least, most);
      part = part && atom.example ? if_fits(Wide{*part} * *atom.example) : std::nullopt;
    }
    const auto [low, high] = sym.bounds;
    sym.bounds = clamped(low == -huge || term.low == -huge ? -huge : low + term.low,
                         high == huge || term.high == huge ? huge : high + term.high);
    sym.example = sym.example && part ? if_fits(Wide{*sym.example} + *part) : std::nullopt;
  }
  return sym;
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
  return added({Atom::Kind::symbol, {}, clamped(bounds.low, bounds.high), example, std::move(name)});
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
    entry->second = added({kind, operands, clamped(bounds.low, bounds.high), evaluated(kind, operands, example_of)});
  }
  return entry->second;
}

Size SizeTable::polynomial(Terms terms) {
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  if (terms.empty()) return 0;
  if (terms.rbegin()->first.empty()) return terms.begin()->second;
  const auto [entry, is_new] = by_terms_.try_emplace(std::move(terms));
  if (is_new) entry->second = Size(polynomials.emplace_back(measured(*this, entry->first)));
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
  atom.smallest = atom.operands.empty() ? std::min(std::max<std::int64_t>(0, atom.bounds.low), atom.bounds.high)
                                        : evaluated(atom.kind, atom.operands, smallest);
  atoms.push_back(std::move(atom));
  return polynomial({{Monomial{static_cast<int>(atoms.size()) - 1}, 1}});
}

Terms terms_of(Size size) { return size.is_fixed() ? Terms{{Monomial{}, size.fixed()}} : size.sym()->terms; }

Example smallest(Size size) {
  if (size.is_fixed()) return size.fixed();
  Example total = 0;
  for (const auto& [monomial, factor] : size.sym()->terms) {
    Example part = factor;
    for (const int index : monomial) {
      const Example value = size.sym()->table->atoms[index].smallest;
      part = part && value ? if_fits(Wide{*part} * *value) : std::nullopt;
    }
    total = total && part ? if_fits(Wide{*total} + *part) : std::nullopt;
  }
  return total;
}

Example example_of(Size size) { return size.is_fixed() ? size.fixed() : size.sym()->example; }

Bounds bounds(Size size) { return size.is_fixed() ? clamped(size.fixed(), size.fixed()) : size.sym()->bounds; }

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
