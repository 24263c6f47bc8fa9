// The table from aten overload to handler, and the checked way to call one.
#pragma once

#include <span>
#include <utility>

#include "popgen/builder.h"

namespace popgen {

// A row of a generated table.
struct Lowering {
  // As `aten::add.Tensor`, `aten::relu.default` or `inverse:aten::slice.Tensor`.
  std::string_view name;
  // As `self: tensor, dim: int[]?`: the schema's arguments, but those about placement.
  std::string_view parameters;
  Boxed (*handler)(Builder& ir, const List<Boxed>& arguments);
};

using Lowerings = std::span<const Lowering>;

// Rows by name. Later rows replace earlier ones.
class Table {
 public:
  // Starts with the built-in lowerings.
  Table();
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  ~Table();

  // The rows are not copied.
  void add(Lowerings rows);
  // Null where no spec covers the overload.
  const Lowering* find(std::string_view name) const;
  List<const Lowering*> rows() const;

  // Lowers one call, with every argument of the schema given. A number may stand for a tensor.
  // Returns what the schema does, and leaves in `ir.writes` the writes that the spec states.
  Boxed lower(Builder& ir, std::string_view name, List<Boxed> arguments) const;

 private:
  struct Entries;

  Entries* entries_;
};

// Generated: the rows of each built-in spec file.
List<Lowerings> builtin_lowerings();
// Generated from the specs of a user, and not part of this library.
List<Lowerings> custom_lowerings();

namespace unboxing {

// These take what `Table::lower` has already checked.
void unbox(const Boxed& boxed, Value& into);
void unbox(const Boxed& boxed, Scalar& into);
void unbox(const Boxed& boxed, Size& into);
void unbox(const Boxed& boxed, Int& into);
void unbox(const Boxed& boxed, double& into);
void unbox(const Boxed& boxed, bool& into);
void unbox(const Boxed& boxed, std::string& into);
void unbox(const Boxed& boxed, DType& into);
template <class T>
void unbox(const Boxed& boxed, List<T>& into);
template <class T>
void unbox(const Boxed& boxed, std::optional<T>& into);

template <class T>
T unboxed(const Boxed& boxed) {
  T result{};
  unbox(boxed, result);
  return result;
}

template <class T>
void unbox(const Boxed& boxed, List<T>& into) {
  for (const Boxed& item : boxed.items()) into.push_back(unboxed<T>(item));
}

template <class T>
void unbox(const Boxed& boxed, std::optional<T>& into) {
  if (boxed.kind() != Boxed::Kind::none) into = unboxed<T>(boxed);
}

// One copy serves all the handlers of a file that have the same signature.
template <class Result, class... Parameters, std::size_t... positions>
[[gnu::noinline]] Boxed call(Result (*function)(Builder&, Parameters...), Builder& ir,
                             [[maybe_unused]] const List<Boxed>& arguments, std::index_sequence<positions...>) {
  return function(ir, unboxed<std::remove_cvref_t<Parameters>>(arguments[positions])...);
}

template <class Result, class... Parameters>
std::index_sequence_for<Parameters...> positions_of(Result (*)(Builder&, Parameters...));

}  // namespace unboxing

template <auto function>
Boxed handler(Builder& ir, const List<Boxed>& arguments) {
  return unboxing::call(function, ir, arguments, decltype(unboxing::positions_of(function))());
}

}  // namespace popgen
