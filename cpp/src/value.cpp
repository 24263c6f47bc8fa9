// Compares and hashes scalars.
#include "popgen/value.h"

#include <bit>
#include <cmath>

namespace popgen {
namespace {

using Tag = Scalar::Tag;

std::uint64_t bits_of(double value) { return std::bit_cast<std::uint64_t>(std::isnan(value) ? double(NAN) : value); }

}  // namespace

DType Value::dtype() const { return data_->dtype; }

const Shape& Value::shape() const { return data_->shape; }

Int Value::rank() const { return data_->shape.size(); }

bool Scalar::equals(Scalar other) const {
  if (!is_number() || !other.is_number()) return identical(*this, other);
  if (is_integral() && other.is_integral()) return integer() == other.integer();
  if (real() != other.real() || imag() != other.imag()) return false;
  // An integer and a float are compared exactly, though the integer may have been rounded above.
  const Scalar whole = is_integral() ? *this : other;
  return !whole.is_integral() || (real() < 0x1p63 && static_cast<std::int64_t>(real()) == whole.integer());
}

DType scalar_type(Scalar scalar) {
  constexpr DType by_tag[] = {DType::bool_, DType::int64, DType::float64, DType::complex128, DType::int64};
  return scalar.is_value() ? scalar.value().dtype() : by_tag[static_cast<int>(scalar.tag())];
}

bool identical(Scalar a, Scalar b) {
  if (a.tag() != b.tag()) return false;
  if (a.is_value()) return a.value() == b.value();
  if (a.is_integral() || a.tag() == Tag::symbolic) return a.size() == b.size();
  return bits_of(a.real()) == bits_of(b.real()) && bits_of(a.imag()) == bits_of(b.imag());
}

std::size_t hash(Scalar scalar) {
  if (scalar.is_value()) return scalar.value()->index;
  if (scalar.tag() == Tag::symbolic) return reinterpret_cast<std::uintptr_t>(scalar.size().sym());
  return scalar.is_integral() ? scalar.integer() : bits_of(scalar.real()) ^ bits_of(scalar.imag()) >> 1;
}

}  // namespace popgen
