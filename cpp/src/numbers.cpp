// Primitives on numbers that give Python's results and Python's refusals.
#include <cmath>
#include <numeric>

#include "popgen/runtime.h"

namespace popgen::rt {
namespace {

template <class Function>
struct Named {
  std::string_view name;
  Function* apply;
};

constexpr Named<double(double)> unary[] = {
    {"sqrt", std::sqrt},   {"exp", std::exp},     {"expm1", std::expm1}, {"log", std::log},     {"log2", std::log2},
    {"log10", std::log10}, {"log1p", std::log1p}, {"sin", std::sin},     {"cos", std::cos},     {"tan", std::tan},
    {"asin", std::asin},   {"acos", std::acos},   {"atan", std::atan},   {"sinh", std::sinh},   {"cosh", std::cosh},
    {"tanh", std::tanh},   {"asinh", std::asinh}, {"acosh", std::acosh}, {"atanh", std::atanh}, {"erf", std::erf},
    {"erfc", std::erfc},   {"fabs", std::fabs},
};

constexpr Named<double(double, double)> binary[] = {
    {"pow", std::pow}, {"atan2", std::atan2}, {"fmod", std::fmod}, {"copysign", std::copysign}};

template <class Functions, class... Arguments>
double applied(const Functions& functions, std::string_view name, Arguments... arguments) {
  for (const auto& function : functions) {
    if (function.name != name) continue;
    const double result = function.apply(arguments...);
    if (std::isnan(result) ? (std::isnan(arguments) || ...)
                           : std::isfinite(result) || !(std::isfinite(arguments) && ...)) {
      return result;
    }
    break;
  }
  refuse(joined({"math.", name, " is undefined or overflows here"}));
}

}  // namespace

Int int_abs(Int a) { return a < 0 ? -a : a; }

Int int_min(Int a, Int b) { return b < a ? b : a; }

Int int_max(Int a, Int b) { return b > a ? b : a; }

Int gcd(Int a, Int b) { return std::gcd(a.value(), b.value()); }

bool isnan(double value) { return std::isnan(value); }

bool isinf(double value) { return std::isinf(value); }

bool isfinite(double value) { return std::isfinite(value); }

double float_abs(double a) { return std::fabs(a); }

// As in Python, the first operand wins unless the second is strictly beyond it.
double float_min(double a, double b) { return b < a ? b : a; }

double float_max(double a, double b) { return b > a ? b : a; }

double float_div(double a, double b) {
  if (b != 0) return a / b;
  return a == 0 || std::isnan(a) ? nan : std::copysign(inf, a) * std::copysign(1.0, b);
}

double real_function(std::string_view name, double x) { return applied(unary, name, x); }

double real_function(std::string_view name, double x, double y) { return applied(binary, name, x, y); }

Int truncate(double value) {
  if (!(value >= -0x1p63 && value < 0x1p63)) refuse("a float is out of the range of a 64-bit integer");
  return static_cast<std::int64_t>(value);
}

}  // namespace popgen::rt
