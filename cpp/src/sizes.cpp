// Shows `op_specs/runtime/sizes/` what sizes are made of.
#include "popgen/runtime.h"
#include "popgen/size_table.h"

namespace popgen {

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
