// Calls a typed function with boxed arguments.
#pragma once

#include <utility>

#include "popgen/builder.h"

namespace popgen {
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
