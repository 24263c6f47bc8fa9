// Checked integer arithmetic.
#include "popgen/integer.h"

#include "popgen/error.h"

namespace popgen {
namespace {

__int128 wide(Int a) { return a.value(); }

std::optional<Int> if_fits(__int128 value) {
  return value == static_cast<std::int64_t>(value) ? std::optional<Int>(std::int64_t(value)) : std::nullopt;
}

Int required(std::optional<Int> result) {
  if (!result) refuse_overflow();
  return *result;
}

}  // namespace

void refuse(const char* message) { throw LoweringError(message); }

void refuse(const std::string& message) { throw LoweringError(message); }

void refuse_overflow() { refuse("an integer overflows 64 bits"); }

std::optional<Int> exact_sum(Int a, Int b) { return if_fits(wide(a) + wide(b)); }
std::optional<Int> exact_difference(Int a, Int b) { return if_fits(wide(a) - wide(b)); }
std::optional<Int> exact_product(Int a, Int b) { return if_fits(wide(a) * wide(b)); }

Int operator+(Int a, Int b) { return required(exact_sum(a, b)); }
Int operator-(Int a, Int b) { return required(exact_difference(a, b)); }
Int operator*(Int a, Int b) { return required(exact_product(a, b)); }
Int operator-(Int a) { return Int(0) - a; }

Int int_floordiv(Int a, Int b) {
  if (b == 0) refuse("division by zero");
  if (b == -1) return -a;
  const bool rounded_up = a.value() % b.value() != 0 && (a < 0) != (b < 0);
  return a.value() / b.value() - rounded_up;
}

Int int_mod(Int a, Int b) {
  if (b == 0) refuse("division by zero");
  if (b == -1) return 0;
  const std::int64_t rest = a.value() % b.value();
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b.value() : rest;
}

}  // namespace popgen
