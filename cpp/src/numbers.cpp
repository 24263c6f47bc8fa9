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

Int gcd(Int a, Int b) { return std::gcd(a.value(), b.value()); }

bool isnan(double value) { return std::isnan(value); }

bool isinf(double value) { return std::isinf(value); }

bool isfinite(double value) { return std::isfinite(value); }

double float_abs(double a) { return std::fabs(a); }

double power_below(double value) { return std::exp2(std::logb(value)); }

double real_function(std::string_view name, double x) { return applied(unary, name, x); }

double real_function(std::string_view name, double x, double y) { return applied(binary, name, x, y); }

}  // namespace popgen::rt
