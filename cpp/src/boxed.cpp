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

void Boxed::expect(bool holds, const char* what) const {
  if (!holds) refuse(std::string("the box does not hold ") + what);
}

Scalar Boxed::scalar() const {
  expect(kind_ == Kind::scalar, "a scalar");
  return scalar_;
}

Value Boxed::value() const {
  expect(kind_ == Kind::scalar && scalar_.is_value(), "a tensor");
  return scalar_.value();
}

const std::string& Boxed::string() const {
  expect(kind_ == Kind::string, "a string");
  return string_;
}

DType Boxed::dtype() const {
  expect(kind_ == Kind::dtype, "a dtype");
  return dtype_;
}

const Graph& Boxed::graph() const {
  expect(kind_ == Kind::graph, "a graph");
  return *graph_;
}

const List<Boxed>& Boxed::items() const {
  expect(kind_ == Kind::list || kind_ == Kind::tuple, "a list");
  return items_;
}

bool identical(const Boxed& a, const Boxed& b) {
  if (a.kind() != b.kind()) return false;
  switch (a.kind()) {
    case Boxed::Kind::foreign:
    case Boxed::Kind::none: return true;
    case Boxed::Kind::scalar: return identical(a.scalar(), b.scalar());
    case Boxed::Kind::string: return a.string() == b.string();
    case Boxed::Kind::dtype: return a.dtype() == b.dtype();
    case Boxed::Kind::graph: return &a.graph() == &b.graph();
    case Boxed::Kind::list:
    case Boxed::Kind::tuple: break;
  }
  return std::equal(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(),
                    [](const Boxed& left, const Boxed& right) { return identical(left, right); });
}

std::size_t hash(const Boxed& boxed) {
  switch (boxed.kind()) {
    case Boxed::Kind::foreign:
    case Boxed::Kind::none: return 0;
    case Boxed::Kind::scalar: return hash(boxed.scalar());
    case Boxed::Kind::string: return std::hash<std::string>()(boxed.string());
    case Boxed::Kind::dtype: return static_cast<std::size_t>(boxed.dtype());
    case Boxed::Kind::graph: return reinterpret_cast<std::uintptr_t>(&boxed.graph());
    case Boxed::Kind::list:
    case Boxed::Kind::tuple: break;
  }
  std::size_t result = 1;
  for (const Boxed& item : boxed.items()) result = result * 1000003 + hash(item);
  return result;
}

}  // namespace popgen
