// Rounds, compares and hashes scalars.
#include "popgen/value.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "popgen/error.h"

namespace popgen {
namespace {

using Tag = Scalar::Tag;

constexpr double infinity = std::numeric_limits<double>::infinity();

double canonical(double value) { return std::isnan(value) ? std::numeric_limits<double>::quiet_NaN() : value; }

std::uint64_t bits_of(double value) { return std::bit_cast<std::uint64_t>(canonical(value)); }

double as_float16(double value) {
  if (std::fabs(value) >= 65520) return std::copysign(infinity, value);
  if (value == 0) return value;
  const double spacing = std::ldexp(1.0, std::max(std::ilogb(value), -14) - 10);
  return std::nearbyint(value / spacing) * spacing;
}

// PyTorch narrows to the 16-bit types by way of float32.
double rounded(double value, DType dtype) {
  if (dtype == DType::float64 || !std::isfinite(value)) return canonical(value);
  const auto single = static_cast<float>(value);
  if (dtype == DType::float16) return as_float16(single);
  if (dtype != DType::bfloat16) return single;
  const auto word = std::bit_cast<std::uint32_t>(single);
  return std::bit_cast<float>((word + 0x7FFF + (word >> 16 & 1)) & 0xFFFF0000);
}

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
  switch (scalar.tag()) {
    case Tag::boolean: return DType::bool_;
    case Tag::floating: return DType::float64;
    case Tag::complex: return DType::complex128;
    case Tag::value: return scalar.value().dtype();
    case Tag::integer:
    case Tag::symbolic: break;
  }
  return DType::int64;
}

Scalar converted(Scalar number, DType dtype) {
  if (!number.is_number()) refuse("the elements of a constant must be numbers");
  const double real = number.real();
  switch (category(dtype)) {
    case Category::boolean: return real != 0 || number.imag() != 0;
    case Category::floating: return rounded(real, dtype);
    case Category::complex: return Complex{rounded(real, real_type(dtype)), rounded(number.imag(), real_type(dtype))};
    case Category::integer: break;
  }
  if (!number.is_integral() && !(real >= -0x1p63 && real < 0x1p63)) {
    refuse(std::string("the constant is out of the range of ") + name(dtype));
  }
  const std::int64_t whole = number.is_integral() ? number.integer() : static_cast<std::int64_t>(real);
  const int spare = 64 - bits(dtype);
  const std::uint64_t raised = static_cast<std::uint64_t>(whole) << spare;
  return is_unsigned(dtype) ? static_cast<std::int64_t>(raised >> spare) : static_cast<std::int64_t>(raised) >> spare;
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
