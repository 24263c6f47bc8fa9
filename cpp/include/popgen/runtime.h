// What generated code calls: the primitives of the spec language, and the parts of builder functions.
#pragma once

#include <limits>

#include "popgen/instances.h"
#include "popgen/site.h"

namespace popgen::rt {

using popgen::bits, popgen::exact_text, popgen::join, popgen::joined, popgen::refuse, popgen::scalar_type, popgen::text;
using popgen::int_floordiv, popgen::int_mod, popgen::exact_sum, popgen::exact_difference, popgen::exact_product;

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

// A function of Python's `math`. Leaving its domain or its range is an error.
double real_function(std::string_view name, double x);
double real_function(std::string_view name, double x, double y);

List<NamedOperand> named(std::string_view name, const List<Scalar>& operands);

}  // namespace popgen::rt
