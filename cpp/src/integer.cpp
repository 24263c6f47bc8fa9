// Checked integer arithmetic.
#include "popgen/integer.h"

#include "popgen/error.h"

namespace popgen {

void refuse(const char* message) { throw LoweringError(message); }

void refuse(const std::string& message) { throw LoweringError(message); }

void refuse_overflow() { refuse("an integer overflows 64 bits"); }

Int operator+(Int a, Int b) {
  std::int64_t result;
  if (__builtin_add_overflow(a.value(), b.value(), &result)) refuse_overflow();
  return result;
}

Int operator-(Int a, Int b) {
  std::int64_t result;
  if (__builtin_sub_overflow(a.value(), b.value(), &result)) refuse_overflow();
  return result;
}

Int operator*(Int a, Int b) {
  std::int64_t result;
  if (__builtin_mul_overflow(a.value(), b.value(), &result)) refuse_overflow();
  return result;
}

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
