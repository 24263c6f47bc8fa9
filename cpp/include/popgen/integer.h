// The integer of the spec language: 64 bits wide, and overflow is an error.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>

namespace popgen {

[[noreturn]] void refuse_overflow();

class Int {
 public:
  constexpr Int() = default;
  template <std::integral T>
  constexpr Int(T value) : value_(static_cast<std::int64_t>(value)) {}

  constexpr std::int64_t value() const { return value_; }

  friend bool operator==(Int a, Int b) { return a.value_ == b.value_; }
  friend bool operator<(Int a, Int b) { return a.value_ < b.value_; }
  friend bool operator<=(Int a, Int b) { return a.value_ <= b.value_; }
  friend bool operator>(Int a, Int b) { return a.value_ > b.value_; }
  friend bool operator>=(Int a, Int b) { return a.value_ >= b.value_; }

 private:
  std::int64_t value_ = 0;
};

Int operator+(Int a, Int b);
Int operator-(Int a, Int b);
Int operator*(Int a, Int b);
Int operator-(Int a);

// Each has no value where the operator would refuse.
std::optional<Int> exact_sum(Int a, Int b);
std::optional<Int> exact_difference(Int a, Int b);
std::optional<Int> exact_product(Int a, Int b);

// Python's `//` and `%`, which round toward minus infinity.
Int int_floordiv(Int a, Int b);
Int int_mod(Int a, Int b);

}  // namespace popgen
