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

bool is_unsigned(DType dtype) { return row_of(dtype).is_unsigned; }

}  // namespace popgen
