// Reads the parameter lists of generated tables.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace popgen {

struct Parameter {
  std::string_view name, kind;
};

// From text such as `self: tensor, dim: int[]?`.
inline std::vector<Parameter> parse_parameters(std::string_view text) {
  std::vector<Parameter> result;
  while (!text.empty()) {
    const std::size_t colon = text.find(": "), comma = std::min(text.find(", "), text.size());
    result.push_back({text.substr(0, colon), text.substr(colon + 2, comma - colon - 2)});
    text.remove_prefix(std::min(comma + 2, text.size()));
  }
  return result;
}

}  // namespace popgen
