// Writes literals that ONNX's parser reads back exactly.
#include "text_syntax.h"

#include <bit>
#include <cmath>

#include "popgen/instances.h"

namespace popgen::syntax {
namespace {

std::string quoted(const std::string& string) {
  std::string result = "\"";
  for (const char letter : string) result.append(letter == '"' || letter == '\\' ? "\\" : "").push_back(letter);
  return result + '"';
}

const char* element_type(DType dtype) {
  return dtype == DType::float32 ? "float" : dtype == DType::float64 ? "double" : name(dtype);
}

int float16_bits(double value) {
  if (std::isnan(value)) return 0x7E00;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const double size = std::fabs(value);
  if (std::isinf(size)) return sign | 0x7C00;
  const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
  // The leading 1 of a normal number carries into the exponent.
  return sign | (((exponent + 14) << 10) + static_cast<int>(std::ldexp(size, 10 - exponent)));
}

// The syntax has no literal for 16-bit floats: it takes their bits.
std::string element(DType dtype, Scalar number) {
  if (dtype == DType::float16) return std::to_string(float16_bits(number.real()));
  if (dtype == DType::bfloat16) return std::to_string(std::bit_cast<std::uint32_t>(float(number.real())) >> 16);
  if (dtype == DType::uint64) return std::to_string(static_cast<std::uint64_t>(number.integer()));
  if (category(dtype) == Category::complex) return exact_text(number.real()) + ", " + exact_text(number.imag());
  return category(dtype) == Category::floating ? exact_text(number.real()) : std::to_string(number.integer());
}

std::string attribute_item(const Boxed& value) {
  if (value.kind() == Boxed::Kind::string) return quoted(value.string());
  if (value.kind() == Boxed::Kind::dtype) return std::to_string(static_cast<int>(value.dtype()));
  const Scalar number = value.scalar();
  if (number.is_integral()) return std::to_string(number.integer());
  // ONNX's float attributes have 32 bits, and its parser refuses what overflows them.
  const double single = converted(number, DType::float32).real();
  return exact_text(std::isinf(single) ? single : number.real());
}

}  // namespace

std::string identifier(const std::string& name) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
  const bool is_plain = !name.empty() && name.find_first_not_of(letters) == std::string::npos && name[0] > '9';
  return is_plain ? name : quoted(name);
}

std::string type(DType dtype, const Shape& shape) {
  List<std::string> sizes;
  for (const Size size : shape) sizes.push_back(size.is_fixed() ? text(size) : identifier(text(size)));
  return shape.empty() ? element_type(dtype) : joined({element_type(dtype), "[", listed(sizes), "]"});
}

std::string tensor(DType dtype, const Shape& shape, const List<Scalar>& elements) {
  List<std::string> items;
  if (dtype == DType::int4 || dtype == DType::uint4) {
    // The syntax takes these as bytes, each with the first of two elements in its low half.
    for (std::int64_t i = 0, count = elements.size(); i < count; i += 2) {
      const std::int64_t high = i + 1 < count ? elements[i + 1].integer() : 0;
      items.push_back(std::to_string((elements[i].integer() & 15) | (high & 15) << 4));
    }
  } else {
    for (const Scalar number : elements) items.push_back(element(dtype, number));
  }
  return joined({type(dtype, shape), " {", listed(items), "}"});
}

std::string attribute(std::string_view name, std::string_view kind, const Boxed& value) {
  if (kind == "bool" || kind == "dtype") kind = "int";
  if (value.kind() != Boxed::Kind::list) return joined({name, ": ", kind, " = ", attribute_item(value)});
  List<std::string> items;
  for (const Boxed& item : value.items()) items.push_back(attribute_item(item));
  return joined({name, ": ", kind, " = [", listed(items), "]"});
}

std::string listed(const List<std::string>& items, std::string_view separator) {
  std::string result;
  for (std::size_t i = 0; i < items.size(); ++i) result.append(i ? separator : "").append(items[i]);
  return result;
}

}  // namespace popgen::syntax
