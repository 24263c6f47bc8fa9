// The element types of IR values.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace popgen {

// Named as in PyTorch and numbered as in ONNX.
enum class DType : std::uint8_t {
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  bool_ = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  complex64 = 14,
  complex128 = 15,
  bfloat16 = 16,
  uint4 = 21,
  int4 = 22,
};

enum class Category : std::uint8_t { boolean, integer, floating, complex };

class DTypeSet {
 public:
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) mask_ |= 1u << static_cast<int>(dtype);
  }
  constexpr bool contains(DType dtype) const { return mask_ >> static_cast<int>(dtype) & 1; }
  constexpr DTypeSet operator|(DTypeSet other) const {
    other.mask_ |= mask_;
    return other;
  }

 private:
  std::uint32_t mask_ = 0;
};

// The groups that the YAML of an operator names. None has the dtypes of 4 bits, which only store weights.
namespace dtypes {

inline constexpr DTypeSet integer{DType::uint8,  DType::int8,  DType::uint16, DType::int16,
                                  DType::uint32, DType::int32, DType::uint64, DType::int64};
inline constexpr DTypeSet float_{DType::float16, DType::bfloat16, DType::float32, DType::float64};
inline constexpr DTypeSet complex{DType::complex64, DType::complex128};
inline constexpr DTypeSet any = DTypeSet{DType::bool_} | integer | float_ | complex;

}  // namespace dtypes

inline constexpr DType all_dtypes[] = {
    DType::float32,   DType::uint8,      DType::int8,     DType::uint16,  DType::int16,  DType::int32,
    DType::int64,     DType::bool_,      DType::float16,  DType::float64, DType::uint32, DType::uint64,
    DType::complex64, DType::complex128, DType::bfloat16, DType::uint4,   DType::int4,
};

const char* name(DType dtype);
Category category(DType dtype);
int bits(DType dtype);
bool is_unsigned(DType dtype);

// The dtype of a complex number's parts; any other dtype is its own.
DType real_type(DType dtype);
DType complex_type(DType dtype);
// As `torch.promote_types`.
DType promote_types(DType a, DType b);

}  // namespace popgen
