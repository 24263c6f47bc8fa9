// Facts about dtypes.
#include "popgen/dtypes.h"

#include <algorithm>
#include <utility>

#include "popgen/error.h"

namespace popgen {
namespace {

struct Facts {
  const char* name;
  Category category;
  int bits;
};

Facts facts(DType dtype) {
  switch (dtype) {
    case DType::float32: return {"float32", Category::floating, 32};
    case DType::uint8: return {"uint8", Category::integer, 8};
    case DType::int8: return {"int8", Category::integer, 8};
    case DType::uint16: return {"uint16", Category::integer, 16};
    case DType::int16: return {"int16", Category::integer, 16};
    case DType::int32: return {"int32", Category::integer, 32};
    case DType::int64: return {"int64", Category::integer, 64};
    case DType::bool_: return {"bool", Category::boolean, 8};
    case DType::float16: return {"float16", Category::floating, 16};
    case DType::float64: return {"float64", Category::floating, 64};
    case DType::uint32: return {"uint32", Category::integer, 32};
    case DType::uint64: return {"uint64", Category::integer, 64};
    case DType::complex64: return {"complex64", Category::complex, 64};
    case DType::complex128: return {"complex128", Category::complex, 128};
    case DType::bfloat16: return {"bfloat16", Category::floating, 16};
    case DType::uint4: return {"uint4", Category::integer, 4};
    case DType::int4: return {"int4", Category::integer, 4};
  }
  refuse("there is no such dtype");
}

}  // namespace

const char* name(DType dtype) { return facts(dtype).name; }

Category category(DType dtype) { return facts(dtype).category; }

int bits(DType dtype) { return facts(dtype).bits; }

bool is_unsigned(DType dtype) {
  return DTypeSet{DType::uint4, DType::uint8, DType::uint16, DType::uint32, DType::uint64}.contains(dtype);
}

DType real_type(DType dtype) {
  if (category(dtype) != Category::complex) return dtype;
  return dtype == DType::complex64 ? DType::float32 : DType::float64;
}

DType complex_type(DType dtype) { return real_type(dtype) == DType::float64 ? DType::complex128 : DType::complex64; }

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (std::pair(category(a), bits(a)) < std::pair(category(b), bits(b))) std::swap(a, b);
  if (category(a) == Category::complex && b == DType::float64) return DType::complex128;
  if (category(a) != category(b)) return a;
  constexpr DTypeSet unpromoted{DType::uint4, DType::uint16, DType::uint32, DType::uint64};
  if (unpromoted.contains(a) || unpromoted.contains(b)) {
    refuse(std::string("PyTorch does not promote ") + name(std::min(a, b)) + " with " + name(std::max(a, b)));
  }
  if (bits(a) == bits(b)) return category(a) == Category::integer ? DType::int16 : DType::float32;
  return a;
}

}  // namespace popgen
