// Facts about dtypes.
#include "popgen/dtypes.h"

#include "popgen/error.h"

namespace popgen {
namespace {

const DTypeRow& row_of(DType dtype) {
  for (const DTypeRow& row : dtype_table) {
    if (row.dtype == dtype) return row;
  }
  refuse("there is no such dtype");
}

}  // namespace

const char* name(DType dtype) { return row_of(dtype).name; }

Category category(DType dtype) { return static_cast<Category>(row_of(dtype).category); }

int bits(DType dtype) { return row_of(dtype).bits; }

bool is_unsigned(DType dtype) {
  return DTypeSet{DType::uint4, DType::uint8, DType::uint16, DType::uint32, DType::uint64}.contains(dtype);
}

DType real_type(DType dtype) {
  if (category(dtype) != Category::complex) return dtype;
  return dtype == DType::complex64 ? DType::float32 : DType::float64;
}

DType complex_type(DType dtype) { return real_type(dtype) == DType::float64 ? DType::complex128 : DType::complex64; }

}  // namespace popgen
