// The element types of IR values.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace popgen {

enum class DType : std::uint8_t;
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

const char* name(DType dtype);
Category category(DType dtype);
int bits(DType dtype);
bool is_unsigned(DType dtype);

namespace rt {  // `op_specs/prelude/` defines these.
// The dtype of a complex number's parts; any other dtype is its own.
DType real_type(DType dtype);
DType complex_type(DType dtype);
DType promote_types(DType a, DType b);
}  // namespace rt
using rt::complex_type, rt::promote_types, rt::real_type;

}  // namespace popgen

// The dtypes themselves, and the groups in `popgen::dtypes`.
#if __has_include("popgen/dtype_table.h")
#include "popgen/dtype_table.h"
#else  // Only `cpp/include` is on the path.
#include "../../../generated/cpp/include/popgen/dtype_table.h"
#endif
