// Values inside messages, written as Python writes them.
#pragma once

#include <string_view>

#include "popgen/value.h"

namespace popgen {

std::string joined(std::initializer_list<std::string_view> parts);
std::string join(std::string_view separator, const List<std::string>& parts);

std::string text(bool value);
std::string text(Int value);
// Six significant digits.
std::string text(double value);
std::string text(const std::string& value);
std::string text(DType value);
std::string text(Size value);
std::string text(None);

template <class T>
std::string text(const List<T>& items) {
  std::string result = "[";
  for (std::size_t i = 0; i < items.size(); ++i) result.append(i ? ", " : "").append(text(T(items[i])));
  return result.append("]");
}

// As `float32[batch, 3]`.
std::string type_text(Value value);
// The shortest digits that read back as the same float, and never as an integer.
std::string exact_text(double value);

}  // namespace popgen
