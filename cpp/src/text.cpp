// Writes values as text, whatever the locale.
#include "popgen/text.h"

#include <charconv>
#include <cmath>

#include "popgen/runtime.h"
#include "popgen/size_table.h"
#include "popgen/specified.h"

namespace popgen {
namespace {

template <class... Format>
std::string digits(double value, Format... format) {
  if (std::isnan(value)) return "nan";
  char buffer[40];
  return {buffer, std::to_chars(buffer, std::end(buffer), value, format...).ptr};
}

std::string symbol_names(const SizeTable& table, int index) {
  List<std::string> names;
  for (const int at : table.symbols_in(table.of_atom(index))) names.push_back(table.atoms[at].name);
  return join(", ", names);
}

}  // namespace

// Nested atoms can be exponentially long, so a long one becomes `size12(height, width)`.
std::string rt::name_in(Size like, Int place) {
  constexpr std::size_t longest = 120;
  const SizeTable& table = *like.sym()->table;
  const int index = place.value();
  const auto is_known = [&](int at) { return table.atoms[at].operands.empty() || table.texts.contains(at); };
  for (const int at : table.atoms_in(table.of_atom(index), is_known)) {
    std::string written = sizes::function_text(name(table.atoms[at].kind), table.atoms[at].operands);
    if (written.size() > longest) written = joined({"size", std::to_string(at), "(", symbol_names(table, at), ")"});
    table.texts[at] = std::move(written);
  }
  return table.atoms[index].operands.empty() ? table.atoms[index].name : table.texts.at(index);
}

std::string joined(std::initializer_list<std::string_view> parts) {
  std::string result;
  for (const std::string_view part : parts) result += part;
  return result;
}

std::string join(std::string_view separator, const List<std::string>& parts) {
  std::string result;
  for (std::size_t i = 0; i < parts.size(); ++i) result.append(i ? separator : "").append(parts[i]);
  return result;
}

std::string text(bool value) { return value ? "True" : "False"; }

std::string text(Int value) { return std::to_string(value.value()); }

std::string text(double value) { return digits(value, std::chars_format::general, 6); }

std::string text(const std::string& value) { return value; }

std::string text(DType value) { return name(value); }

std::string text(None) { return "None"; }

std::string text(Size value) { return value.is_fixed() ? std::to_string(value.fixed()) : sizes::polynomial_text(value); }

std::string type_text(Value value) { return joined({name(value.dtype()), text(value.shape())}); }

std::string exact_text(double value) {
  const std::string result = digits(value);
  return result.find_first_of(".en") == std::string::npos ? result + ".0" : result;
}

}  // namespace popgen
