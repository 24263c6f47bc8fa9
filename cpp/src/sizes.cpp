// The functions of sizes that do not distribute, with the proofs that simplify them.
//
// Arithmetic numbers the polynomials that it makes, so no expression here has two operands that both compute.
#include <algorithm>
#include <numeric>

#include "popgen/error.h"
#include "popgen/size_table.h"
#include "popgen/instances.h"

namespace popgen::sizes {
namespace {

using Kind = Atom::Kind;

constexpr int proof_depth = 4;
// How many terms one proof may rewrite before it gives up.
constexpr int proof_effort = 1000;

std::uint64_t magnitude(std::int64_t value) { return value < 0 ? -static_cast<std::uint64_t>(value) : value; }

bool is_unbounded(Size size) { return size.is_fixed() && magnitude(size.fixed()) >= huge; }

bool has_large_factor(Size size) {
  const Terms terms = terms_of(size);
  return std::any_of(terms.begin(), terms.end(), [](const auto& term) { return magnitude(term.second) >= 1u << 31; });
}

std::int64_t constant_term(const Sym& size) {
  return size.terms.begin()->first.empty() ? size.terms.begin()->second : 0;
}

// The greatest common divisor of `start` and the factors of all terms but the constant.
std::uint64_t common_factor(const Sym& size, std::uint64_t start) {
  for (const auto& [monomial, factor] : size.terms) {
    if (!monomial.empty()) start = std::gcd(start, magnitude(factor));
  }
  return start;
}

SizeTable& table_of(Size a, Size b) { return *(a.is_fixed() ? b : a).sym()->table; }

// Symbolic sizes by age, then the fixed one.
Shape ordered(Shape sizes) {
  const auto age = [](Size size) { return size.is_fixed() ? huge : size.sym()->index; };
  std::sort(sizes.begin(), sizes.end(), [&](Size a, Size b) { return age(a) < age(b); });
  return sizes;
}

Shape operands_of(Size size, Kind kind) {
  const Atom* atom = size.is_fixed() ? nullptr : size.sym()->atom();
  return atom && atom->kind == kind ? atom->operands : Shape{};
}

bool is_natural(Size size, int depth);

// Replaces one function by what bounds it, youngest first, and tries again.
bool by_substitution(const Sym& size, int depth) {
  if (has_large_factor(Size(size))) return false;
  for (auto term = size.terms.rbegin(); term != size.terms.rend(); ++term) {
    if (term->first.size() != 1) continue;
    const Atom& atom = size.table->atoms[term->first[0]];
    if (atom.kind != Kind::min && atom.kind != Kind::max && atom.kind != Kind::floordiv) continue;
    const Size a = atom.operands[0], b = atom.operands[1];
    if (has_large_factor(a) || has_large_factor(b)) continue;
    size.table->effort -= size.terms.size();
    if (size.table->effort < 0) return false;
    Terms others = size.terms;
    others.erase(term->first);
    const Size rest = size.table->polynomial(std::move(others));
    const std::int64_t factor = term->second;
    if (atom.kind != Kind::floordiv) {
      const auto holds = [&](Size operand) { return is_natural(rest + operand * factor, depth); };
      if ((atom.kind == Kind::max) == (factor > 0) ? holds(a) || holds(b) : holds(a) && holds(b)) return true;
    } else if (b.is_fixed()) {
      const Size scaled = rest * b, slack = b - 1;
      if (is_natural(scaled + (factor > 0 ? a - slack : a) * factor + slack, depth)) return true;
    }
  }
  return false;
}

bool is_natural(Size size, int depth) {
  if (size.is_fixed()) return size.fixed() >= 0;
  const Sym& sym = *size.sym();
  const auto [low, high] = sym.bounds;
  if (low >= 0 || high < 0 || depth == 0 || sym.example.value_or(0) < 0) return low >= 0;
  auto& proofs = sym.table->proofs;
  if (const auto found = proofs.find({sym.index, depth}); found != proofs.end()) return found->second;
  // One value below 0 saves the search, and most claims that are false are false for the smallest sizes.
  const bool proved = smallest(size).value_or(0) >= 0 && by_substitution(sym, depth - 1);
  return proofs[{sym.index, depth}] = proved;
}

std::pair<Monomial, std::int64_t> leading(Size size) {
  const Terms terms = terms_of(size);
  return *std::max_element(terms.begin(), terms.end(), [](const auto& left, const auto& right) {
    const Monomial &a = left.first, &b = right.first;
    if (a.size() != b.size()) return a.size() < b.size();
    return std::lexicographical_compare(a.rbegin(), a.rend(), b.rbegin(), b.rend());
  });
}

// Polynomial long division, where it leaves nothing over.
std::optional<Size> exact_quotient(Size a, Size b) {
  const auto [divisor, scale] = leading(b);
  Size quotient = 0;
  Size rest = a;
  for (std::size_t steps = 0; steps < most_terms + 2; ++steps) {
    if (rest == 0) return quotient;
    auto [left, factor] = leading(rest);
    for (const int index : divisor) {
      const auto found = std::find(left.begin(), left.end(), index);
      if (found == left.end()) return std::nullopt;
      left.erase(found);
    }
    if (int_mod(factor, scale) != 0) return std::nullopt;
    const Size step = a.sym()->table->polynomial({{left, int_floordiv(factor, scale).value()}});
    quotient = quotient + step;
    rest = rest - b * step;
  }
  return std::nullopt;
}

// `whole` and `rest` of `a == whole * b + rest`. The constant of `rest` is in `[0, b)`.
std::pair<Size, Size> split(const Sym& a, std::int64_t b) {
  Terms whole, rest;
  for (const auto& [monomial, factor] : a.terms) {
    const std::int64_t left = int_mod(factor, b).value();
    if (monomial.empty() || left == 0) whole[monomial] = int_floordiv(factor, b).value();
    if (monomial.empty() || left != 0) rest[monomial] = monomial.empty() ? left : factor;
  }
  return {a.table->polynomial(std::move(whole)), a.table->polynomial(std::move(rest))};
}

bool at_most(Size a, Size b) {
  if (a.is_fixed() && b.is_fixed()) return a.fixed() <= b.fixed();
  if (is_unbounded(a)) return a.fixed() < 0;
  if (is_unbounded(b)) return b.fixed() > 0;
  return sizes::is_natural(b - a);
}

// Whether two sizes differ for a reason that needs no subtraction, which could overflow.
bool apart(Size a, Size b) { return a.is_fixed() && b.is_fixed() ? a != b : is_unbounded(a) || is_unbounded(b); }

bool is_small(Size size) { return size.is_fixed() && magnitude(size.fixed()) < 1u << 31; }

// `min(n - min(n, k), count)` is `min(n, k + count) - min(n, k)`, so `x[1:][1:]` has the size of `x[2:]`.
std::optional<Size> taken_from_rest(Size rest, Size count) {
  if (rest.is_fixed() || !is_small(count) || count.fixed() < 0) return std::nullopt;
  const auto& [monomial, factor] = *rest.sym()->terms.rbegin();
  if (monomial.size() != 1 || factor != -1) return std::nullopt;
  const Size cut = rest.sym()->table->of_atom(monomial[0]);
  const Shape inner = operands_of(cut, Kind::min);
  if (inner.empty() || !is_small(inner[1])) return std::nullopt;
  Terms others = rest.sym()->terms;
  others.erase(monomial);
  if (terms_of(inner[0]) != others) return std::nullopt;
  return minimum(inner[0], inner[1] + count) - cut;
}

// `max(max(n, k) + offset, floor)` needs no inner `max` where that is too low to matter, as in `x[:-1][:-1]`.
std::optional<Size> raised_again(Size size, Size floor) {
  if (size.is_fixed() || !is_small(floor)) return std::nullopt;
  const Size offset = constant_term(*size.sym());
  if (size.sym()->terms.size() != (offset == 0 ? 1 : 2) || !is_small(offset)) return std::nullopt;
  const Shape inner = operands_of(size - offset, Kind::max);
  if (inner.empty() || !is_small(inner[1]) || !at_most(inner[1] + offset, floor)) return std::nullopt;
  return maximum(inner[0] + offset, floor);
}

}  // namespace

bool is_natural(Size size) {
  if (!size.is_fixed()) size.sym()->table->effort = proof_effort;
  return is_natural(size, proof_depth);
}

Size floordiv(Size a, Size b) {
  if (b == 0) refuse("division by zero");
  if (!b.is_fixed()) {
    if (a == 0) return 0;
    if (const auto quotient = a.is_fixed() ? std::nullopt : exact_quotient(a, b)) return *quotient;
    const bool natural = is_natural(a) && is_natural(b);
    return table_of(a, b).function(Kind::floordiv, {a, b}, natural ? Bounds{0, bounds(a).high} : Bounds{-huge, huge});
  }
  const std::int64_t divisor = b.fixed();
  if (a.is_fixed()) return int_floordiv(a.fixed(), divisor);
  if (divisor < 0) {
    const Size negated = -a;
    return floordiv(negated, -b);
  }
  const auto [whole, rest] = split(*a.sym(), divisor);
  if (rest.is_fixed()) return whole;
  SizeTable& table = *a.sym()->table;
  if (const auto shared = static_cast<std::int64_t>(common_factor(*rest.sym(), divisor)); shared > 1) {
    Terms smaller = rest.sym()->terms;
    for (auto& [monomial, factor] : smaller) factor = int_floordiv(factor, shared).value();
    return whole + floordiv(table.polynomial(std::move(smaller)), divisor / shared);
  }
  const Size offset = constant_term(*rest.sym());
  const Shape inner = operands_of(rest - offset, Kind::floordiv);
  if (!inner.empty() && inner[1].is_fixed() && inner[1].fixed() <= INT32_MAX / divisor) {
    const Size dividend = inner[0] + offset * inner[1];
    return whole + floordiv(dividend, inner[1] * b);
  }
  const auto divided = [&](std::int64_t bound) {
    return magnitude(bound) == huge ? bound : int_floordiv(bound, divisor).value();
  };
  return whole + table.function(Kind::floordiv, {rest, b}, {divided(bounds(rest).low), divided(bounds(rest).high)});
}

Size mod(Size a, Size b) {
  if (b == 0) refuse("division by zero");
  if (!b.is_fixed()) {
    if (a == 0 || (!a.is_fixed() && exact_quotient(a, b))) return 0;
    return table_of(a, b).function(Kind::mod, {a, b}, is_natural(b) ? Bounds{0, bounds(b).high} : Bounds{-huge, huge});
  }
  if (a.is_fixed()) return int_mod(a.fixed(), b.fixed());
  if (b.fixed() < 0) {
    const Size negated = -a;
    return -mod(negated, -b);
  }
  const Size rest = split(*a.sym(), b.fixed()).second;
  if (rest.is_fixed() || (bounds(rest).low >= 0 && bounds(rest).high < std::min(b.fixed(), huge))) return rest;
  return table_of(a, b).function(Kind::mod, {rest, b}, {0, b.fixed() - 1});
}

Size minimum(Size a, Size b) {
  if (at_most(a, b)) return a;
  if (at_most(b, a)) return b;
  const Shape operands = ordered({a, b});
  if (const auto flat = taken_from_rest(operands[0], operands[1])) return *flat;
  const Bounds m = bounds(a), n = bounds(b);
  return table_of(a, b).function(Kind::min, operands, {std::min(m.low, n.low), std::min(m.high, n.high)});
}

Size maximum(Size a, Size b) {
  if (at_most(a, b)) return b;
  if (at_most(b, a)) return a;
  const Shape operands = ordered({a, b});
  if (const auto flat = raised_again(operands[0], operands[1])) return *flat;
  const Bounds m = bounds(a), n = bounds(b);
  return table_of(a, b).function(Kind::max, operands, {std::max(m.low, n.low), std::max(m.high, n.high)});
}

Size broadcast(Size a, Size b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_fixed() && b.is_fixed()) refuse("the sizes " + text(a) + " and " + text(b) + " do not broadcast");
  if (a.is_fixed() || b.is_fixed()) return a.is_fixed() ? a : b;
  Shape all;
  const auto is_among = [&](Size size) { return std::find(all.begin(), all.end(), size) != all.end(); };
  for (const Size size : {a, b}) {
    const Shape parts = operands_of(size, Kind::broadcast);
    for (const Size part : parts.empty() ? Shape{size} : parts) {
      if (!is_among(part)) all.push_back(part);
    }
  }
  all = ordered(std::move(all));
  Shape kept;
  for (const Size size : all) {
    if (bounds(size).low > 1) return size;
    // `min(n, 512)` broadcasts with `n` only where it is `n`.
    const Shape cut = operands_of(size, Kind::min);
    if (cut.empty() || !is_among(cut[0]) || bounds(cut[1]).low <= 1) kept.push_back(size);
  }
  return kept.size() == 1 ? kept[0] : table_of(a, b).function(Kind::broadcast, kept, {0, huge});
}

Truth less_equal(Size a, Size b) {
  if (at_most(a, b)) return 1;
  if (apart(a, b)) return 0;
  const Size difference = b - a;
  if (is_natural(-1 - difference)) return 0;
  return table_of(a, b).function(Kind::is_natural, {difference}, {0, 1});
}

Truth less(Size a, Size b) { return 1 - less_equal(b, a); }

Truth equal(Size a, Size b) {
  if (a == b || apart(a, b)) return a == b;
  Size difference = a - b;
  if (difference.is_fixed()) return 0;
  if (difference.sym()->terms.rbegin()->second < 0) difference = -difference;
  const Sym& sym = *difference.sym();
  if (magnitude(constant_term(sym)) % common_factor(sym, 0) != 0) return 0;
  if (is_natural(difference - 1) || is_natural(-1 - difference)) return 0;
  if (is_natural(difference) && is_natural(-difference)) return 1;
  return sym.table->function(Kind::is_zero, {difference}, {0, 1});
}

}  // namespace popgen::sizes
