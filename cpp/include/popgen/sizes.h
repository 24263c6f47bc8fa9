// Symbolic sizes: integer polynomials over symbols and the few functions that do not distribute.
//
// Equal expressions are one object, so `a == b` means "written alike". A truth about sizes is a size that is 0 or 1.
#pragma once

#include <optional>

#include "popgen/integer.h"
#include "popgen/list.h"

namespace popgen {

struct Sym;

// A bound this large means "unbounded". No real size comes near it, but slice ends of 2**63 - 1 pass it.
inline constexpr std::int64_t huge = std::int64_t{1} << 62;

// A fixed integer, or a handle on a polynomial that lives as long as its program.
class Size {
 public:
  constexpr Size() = default;
  template <std::integral T>
  constexpr Size(T fixed) : fixed_(static_cast<std::int64_t>(fixed)) {}
  constexpr Size(Int fixed) : fixed_(fixed.value()) {}
  explicit constexpr Size(const Sym& sym) : sym_(&sym) {}

  bool is_fixed() const { return sym_ == nullptr; }
  std::int64_t fixed() const { return fixed_; }
  const Sym* sym() const { return sym_; }

  friend bool operator==(Size a, Size b) { return a.sym_ == b.sym_ && a.fixed_ == b.fixed_; }

 private:
  std::int64_t fixed_ = 0;
  const Sym* sym_ = nullptr;
};

using Truth = Size;
using Shape = List<Size>;

struct Bounds {
  std::int64_t low, high;
};

Size operator+(Size a, Size b);
Size operator-(Size a, Size b);
Size operator*(Size a, Size b);
Size operator-(Size a);

Bounds bounds(Size size);
// The size's value on the example inputs, if it has one.
std::optional<std::int64_t> example_of(Size size);

namespace sizes {  // `op_specs/runtime/sizes/` defines these.

// Whether `size >= 0` can be proved.
bool is_natural(Size size);

Size floordiv(Size a, Size b);
Size mod(Size a, Size b);
Size minimum(Size a, Size b);
Size maximum(Size a, Size b);
// The size that `a` and `b` broadcast to, in every run where they do.
Size broadcast(Size a, Size b);

Truth less_equal(Size a, Size b);
Truth less(Size a, Size b);
Truth equal(Size a, Size b);

}  // namespace sizes
}  // namespace popgen
