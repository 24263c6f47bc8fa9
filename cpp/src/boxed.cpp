// Boxes and unboxes values.
#include "popgen/boxed.h"

#include <algorithm>

#include "popgen/error.h"

namespace popgen {

Boxed::Boxed() = default;
Boxed::Boxed(None) {}
Boxed::Boxed(std::nullopt_t) {}
Boxed::Boxed(Scalar scalar) : kind_(Kind::scalar), scalar_(scalar) {}
Boxed::Boxed(const char* string) : kind_(Kind::string), string_(string) {}
Boxed::Boxed(const std::string& string) : kind_(Kind::string), string_(string) {}
Boxed::Boxed(DType dtype) : kind_(Kind::dtype), dtype_(dtype) {}
Boxed::Boxed(const Graph& graph) : kind_(Kind::graph), graph_(&graph) {}
Boxed::Boxed(Kind kind, List<Boxed> items) : kind_(kind), items_(std::move(items)) {}
Boxed::Boxed(const Boxed&) = default;
Boxed::Boxed(Boxed&&) noexcept = default;
Boxed& Boxed::operator=(const Boxed&) = default;
Boxed& Boxed::operator=(Boxed&&) noexcept = default;
Boxed::~Boxed() = default;

const Boxed& Boxed::expect(bool holds, const char* what) const {
  if (!holds) refuse(std::string("the box does not hold ") + what);
  return *this;
}

Scalar Boxed::scalar() const { return expect(kind_ == Kind::scalar, "a scalar").scalar_; }
Value Boxed::value() const { return expect(scalar_.is_value(), "a tensor").scalar_.value(); }
const std::string& Boxed::string() const { return expect(kind_ == Kind::string, "a string").string_; }
DType Boxed::dtype() const { return expect(kind_ == Kind::dtype, "a dtype").dtype_; }
const Graph& Boxed::graph() const { return *expect(kind_ == Kind::graph, "a graph").graph_; }
const List<Boxed>& Boxed::items() const { return expect(kind_ == Kind::list || kind_ == Kind::tuple, "a list").items_; }

bool identical(const Boxed& a, const Boxed& b) {
  return a.kind_ == b.kind_ && a.dtype_ == b.dtype_ && a.graph_ == b.graph_ && identical(a.scalar_, b.scalar_) &&
         a.string_ == b.string_ &&
         std::ranges::equal(a.items_, b.items_, [](const Boxed& x, const Boxed& y) { return identical(x, y); });
}

std::size_t hash(const Boxed& boxed) {
  if (boxed.kind_ == Boxed::Kind::string) return std::hash<std::string>()(boxed.string_);
  std::size_t result = hash(boxed.scalar_) + std::size_t(boxed.dtype_) + reinterpret_cast<std::uintptr_t>(boxed.graph_);
  for (const Boxed& item : boxed.items_) result = result * 1000003 + hash(item);
  return result;
}

}  // namespace popgen
