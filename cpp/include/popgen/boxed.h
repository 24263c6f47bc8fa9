// A value of any type of the spec language: an argument or a result of an aten call, or an attribute of a node.
#pragma once

#include <tuple>

#include "popgen/value.h"

namespace popgen {

struct Graph;

class Boxed {
 public:
  // `foreign` stands for an object of another language that has no counterpart here, and fits no parameter.
  enum class Kind : std::uint8_t { none, scalar, string, dtype, list, tuple, graph, foreign };

  Boxed();
  Boxed(None);
  Boxed(std::nullopt_t);
  Boxed(Scalar scalar);
  template <class T>
    requires(std::is_arithmetic_v<T> || std::same_as<T, Int> || std::same_as<T, Size> || std::same_as<T, Complex> ||
             std::same_as<T, Value>)
  Boxed(T scalar) : Boxed(Scalar(scalar)) {}
  Boxed(const char* string);
  Boxed(const std::string& string);
  Boxed(DType dtype);
  Boxed(const Graph& graph);
  Boxed(Kind kind, List<Boxed> items);
  template <class T>
  Boxed(const List<T>& items);
  template <class T>
  Boxed(const std::optional<T>& item) : Boxed(item ? Boxed(*item) : Boxed()) {}
  template <class... T>
  Boxed(const std::tuple<T...>& items)
      : Boxed(Kind::tuple, std::apply([](const T&... item) { return List<Boxed>{Boxed(item)...}; }, items)) {}

  // These are out of line, which keeps the generated code quick to compile.
  Boxed(const Boxed&);
  Boxed(Boxed&&) noexcept;
  Boxed& operator=(const Boxed&);
  Boxed& operator=(Boxed&&) noexcept;
  ~Boxed();

  Kind kind() const { return kind_; }

  // Each refuses a box that holds something else.
  Scalar scalar() const;
  Value value() const;
  const std::string& string() const;
  DType dtype() const;
  const Graph& graph() const;
  // Of a list or a tuple.
  const List<Boxed>& items() const;

 private:
  friend bool identical(const Boxed& a, const Boxed& b);
  friend std::size_t hash(const Boxed& boxed);

  const Boxed& expect(bool holds, const char* what) const;

  // A member that the kind does not use keeps its default, so `identical` and `hash` need not ask for the kind.
  Kind kind_ = Kind::none;
  DType dtype_ = DType::float32;
  const Graph* graph_ = nullptr;
  Scalar scalar_;
  std::string string_;
  List<Boxed> items_;
};

template <class T>
Boxed::Boxed(const List<T>& items) : kind_(Kind::list) {
  items_.reserve(items.size());
  for (const T& item : items) items_.emplace_back(item);
}

bool identical(const Boxed& a, const Boxed& b);
std::size_t hash(const Boxed& boxed);

}  // namespace popgen
