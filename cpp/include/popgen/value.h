// The operands of a node: tensors, and numbers that keep their tag.
#pragma once

#include <string>

#include "popgen/dtypes.h"
#include "popgen/sizes.h"

namespace popgen {

struct Node;
struct ValueData;

// A handle on a tensor, which lives as long as its program: a node's output, an input, a weight or a constant.
class Value {
 public:
  Value() = default;
  explicit Value(ValueData& data) : data_(&data) {}

  DType dtype() const;
  const Shape& shape() const;
  Int rank() const;
  ValueData* operator->() const { return data_; }

  friend bool operator==(Value a, Value b) { return a.data_ == b.data_; }

 private:
  ValueData* data_ = nullptr;
};

// The type of Python's `None`, and of the items of a list that is always empty.
struct None {
  friend bool operator==(None, None) { return true; }
};

struct Complex {
  double real, imag;
};

// A number, fixed or not. As a value it is known only when the graph runs.
class Scalar {
 public:
  enum class Tag : std::uint8_t { boolean, integer, floating, complex, symbolic, value };  // The order matters.

  Scalar() : size_() {}
  template <std::integral T>
  Scalar(T number) : tag_(std::same_as<T, bool> ? Tag::boolean : Tag::integer), size_(number) {}
  Scalar(Int number) : size_(number) {}
  Scalar(Size size) : tag_(size.is_fixed() ? Tag::integer : Tag::symbolic), size_(size) {}
  Scalar(double number) : tag_(Tag::floating), parts_{number, 0} {}
  Scalar(Complex number) : tag_(Tag::complex), parts_(number) {}
  Scalar(Value value) : tag_(Tag::value), value_(value) {}

  Tag tag() const { return tag_; }
  bool is_value() const { return tag_ == Tag::value; }
  bool is_symbolic() const { return tag_ == Tag::symbolic; }
  // A bool, an integer, a float or a complex number.
  bool is_number() const { return tag_ < Tag::symbolic; }
  // A bool or an integer.
  bool is_integral() const { return tag_ <= Tag::integer; }

  // Of a bool, an integer or a symbolic size.
  Size size() const { return size_; }
  std::int64_t integer() const { return size_.fixed(); }
  // Of a number.
  double real() const { return is_integral() ? static_cast<double>(integer()) : parts_.real; }
  double imag() const { return tag_ == Tag::complex ? parts_.imag : 0; }
  Value value() const { return value_; }

  // As in Python: numbers by value, whatever their tags, and all else by identity.
  friend bool operator==(Scalar a, Scalar b) { return a.equals(b); }

 private:
  bool equals(Scalar other) const;

  Tag tag_ = Tag::integer;
  union {
    Size size_;
    Complex parts_;
    Value value_;
  };
};

// A constant holds its elements in `data`, in row-major order, and belongs to no graph. A `weak` value stands for a
// Python number, which takes the dtype of the tensors that it meets.
struct ValueData {
  DType dtype;
  Shape shape;
  // Its place among the values of its program.
  std::size_t index = 0;
  const Node* node = nullptr;
  std::string name = {};
  std::optional<List<Scalar>> data = {};
  bool weak = false;
};

DType scalar_type(Scalar scalar);

namespace rt {  // `op_specs/prelude/` defines it.
// A number as an element of `dtype`: floats round, integers wrap. uint64 is held as the int64 of the same bits.
Scalar converted(Scalar number, DType dtype);
}  // namespace rt
using rt::converted;

// Whether two scalars are written alike. This tells 0.0 from -0.0, and matches NaN with NaN.
bool identical(Scalar a, Scalar b);
std::size_t hash(Scalar scalar);

}  // namespace popgen
