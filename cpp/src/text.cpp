// Writes values as text, whatever the locale.
#include "popgen/text.h"

#include <charconv>
#include <cmath>
#include <set>

#include "popgen/instances.h"
#include "popgen/size_table.h"

namespace popgen {
namespace {

template <class... Format>
std::string digits(double value, Format... format) {
  if (std::isnan(value)) return "nan";
  char buffer[40];
  return {buffer, std::to_chars(buffer, std::end(buffer), value, format...).ptr};
}

std::string atom_text(const Atom& atom) {
  const auto grouped = [&](int position) {
    const std::string inner = text(atom.operands[position]);
    return inner.find_first_of(" *") == std::string::npos ? inner : joined({"(", inner, ")"});
  };
  switch (atom.kind) {
    case Atom::Kind::symbol: return atom.name;
    case Atom::Kind::floordiv: return joined({"(", grouped(0), " // ", grouped(1), ")"});
    case Atom::Kind::mod: return joined({"(", grouped(0), " % ", grouped(1), ")"});
    case Atom::Kind::is_zero: return joined({"(", text(atom.operands[0]), " == 0)"});
    case Atom::Kind::is_natural: return joined({"(", text(atom.operands[0]), " >= 0)"});
    default: break;
  }
  const std::string operands = text(atom.operands);
  return joined({name(atom.kind), "(", operands.substr(1, operands.size() - 2), ")"});
}

std::string symbol_names(const SizeTable& table, int index) {
  std::string names;
  for (const int at : table.symbols_in(table.of_atom(index))) {
    names.append(names.empty() ? "" : ", ").append(table.atoms[at].name);
  }
  return names;
}

// Nested atoms can be exponentially long, so a long one becomes `size12(height, width)`.
const std::string& short_text(const SizeTable& table, int index) {
  constexpr std::size_t longest = 120;
  const auto is_known = [&](int at) { return table.atoms[at].operands.empty() || table.texts.contains(at); };
  for (const int at : table.atoms_in(table.of_atom(index), is_known)) {
    std::string written = atom_text(table.atoms[at]);
    if (written.size() > longest) written = joined({"size", std::to_string(at), "(", symbol_names(table, at), ")"});
    table.texts[at] = std::move(written);
  }
  return table.atoms[index].operands.empty() ? table.atoms[index].name : table.texts.at(index);
}

std::string term_text(const SizeTable& table, const Monomial& monomial, std::int64_t factor) {
  std::string product = std::to_string(factor).substr(factor < 0);
  if (product == "1" && !monomial.empty()) product.clear();
  for (const int index : monomial) product.append(product.empty() ? "" : "*").append(short_text(table, index));
  return joined({factor < 0 ? " - " : " + ", product});
}

}  // namespace

std::string joined(std::initializer_list<std::string_view> parts) {
  std::string result;
  for (const std::string_view part : parts) result += part;
  return result;
}

std::string text(bool value) { return value ? "True" : "False"; }

std::string text(Int value) { return std::to_string(value.value()); }

std::string text(double value) { return digits(value, std::chars_format::general, 6); }

std::string text(const std::string& value) { return value; }

std::string text(DType value) { return name(value); }

std::string text(None) { return "None"; }

std::string text(Size value) {
  if (value.is_fixed()) return std::to_string(value.fixed());
  std::string result, constant;
  for (const auto& [monomial, factor] : value.sym()->terms) {
    (monomial.empty() ? constant : result) += term_text(*value.sym()->table, monomial, factor);
  }
  return joined({result[1] == '+' ? "" : "-", result.substr(3), constant});
}

std::string type_text(Value value) { return joined({name(value.dtype()), text(value.shape())}); }

std::string exact_text(double value) {
  const std::string result = digits(value);
  return result.find_first_of(".en") == std::string::npos ? result + ".0" : result;
}

}  // namespace popgen
