// Shows `op_specs/runtime/sizes.py` what sizes are made of, and keeps the accounts of its proofs.
#include "popgen/runtime.h"
#include "popgen/size_table.h"
#include "popgen/specified.h"

namespace popgen {

bool sizes::is_natural(Size size) {
  // How many terms one proof may rewrite before it gives up, and how many steps it may take.
  constexpr int effort = 1000, depth = 4;
  if (!size.is_fixed()) size.sym()->table->effort = effort;
  return rt::proved(size, depth);
}

// Whether `size >= 0` follows in `depth` steps, within the effort that the proof in progress has left.
bool rt::proved(Size size, Int depth) {
  if (size.is_fixed()) return size.fixed() >= 0;
  const Sym& sym = *size.sym();
  const auto [low, high] = sym.bounds;
  if (low >= 0 || high < 0 || depth == 0 || sym.example.value_or(0) < 0) return low >= 0;
  auto& proofs = sym.table->proofs;
  const std::pair<int, int> claim(sym.index, depth.value());
  if (const auto found = proofs.find(claim); found != proofs.end()) return found->second;
  return proofs[claim] = sizes::by_substitution(size, depth - 1);
}

bool rt::can_afford(Size size) { return (size.sym()->table->effort -= size.sym()->terms.size()) >= 0; }

std::optional<Int> rt::smallest(Size size) { return size.is_fixed() ? size.fixed() : size.sym()->smallest; }

// A fixed size is younger than all others.
Int rt::age(Size size) { return size.is_fixed() ? huge : size.sym()->index; }

std::string rt::kind_of(Size size) { return size.sym() && size.sym()->atom() ? name(size.sym()->atom()->kind) : ""; }

Shape rt::operands(Size size) { return size.sym()->atom()->operands; }

List<std::tuple<List<Int>, Int>> rt::terms_of(Size size) {
  List<std::tuple<List<Int>, Int>> terms;
  for (const auto& [atoms, factor] : popgen::terms_of(size)) terms.push_back({{atoms.begin(), atoms.end()}, factor});
  return terms;
}

Size rt::polynomial(Size like, const List<std::tuple<List<Int>, Int>>& terms) {
  Terms factors;
  for (const auto& [atoms, factor] : terms) factors[as<List<int>>(atoms)] = factor.value();
  return like.sym()->table->polynomial(std::move(factors));
}

Size rt::atom_in(Size like, Int index) { return like.sym()->table->of_atom(index.value()); }

Size rt::function_of(const std::string& kind, const Shape& operands, Int low, Int high) {
  int number = 0;
  while (kind != name(Atom::Kind(number))) ++number;
  SizeTable& table = *operands[operands[0].is_fixed()].sym()->table;
  return table.function(Atom::Kind(number), operands, {low.value(), high.value()});
}

}  // namespace popgen
