// The instances of templates that most generated files need. `instances.cpp` compiles them, once.
#pragma once

#include "popgen/builder.h"
#include "popgen/conversions.h"
#include "popgen/lists.h"
#include "popgen/text.h"
#include "popgen/unboxing.h"

#ifndef POPGEN_INSTANCE
#define POPGEN_INSTANCE extern template
#endif

#define POPGEN_LIST(...)                   \
  POPGEN_INSTANCE class List<__VA_ARGS__>; \
  POPGEN_INSTANCE __VA_ARGS__ rt::at(const List<__VA_ARGS__>&, Int);

#define POPGEN_LIST_WITH_PRIMITIVES(T)                                                             \
  POPGEN_LIST(T)                                                                                   \
  POPGEN_INSTANCE bool operator==(const List<T>&, const List<T>&);                                 \
  POPGEN_INSTANCE Boxed::Boxed(const List<T>&);                                                    \
  POPGEN_INSTANCE List<T> rt::concatenated(const List<T>&, const List<T>&);                        \
  POPGEN_INSTANCE bool rt::contains(const List<T>&, const T&);                                     \
  POPGEN_INSTANCE List<T> rt::inserted(const List<T>&, Int, const T&);                             \
  POPGEN_INSTANCE List<T> rt::of_length(const List<T>&, Int);                                      \
  POPGEN_INSTANCE List<T> rt::repeated(const List<T>&, Int);                                       \
  POPGEN_INSTANCE List<T> rt::replaced(const List<T>&, Int, const T&);                             \
  POPGEN_INSTANCE List<T> rt::sliced(const List<T>&, std::optional<Int>, std::optional<Int>, Int); \
  POPGEN_INSTANCE List<T> unboxing::unboxed(const Boxed&);                                         \
  POPGEN_INSTANCE std::optional<T> unboxing::unboxed(const Boxed&);                                \
  POPGEN_INSTANCE std::optional<List<T>> unboxing::unboxed(const Boxed&);

namespace popgen {

POPGEN_LIST_WITH_PRIMITIVES(Int)
POPGEN_LIST_WITH_PRIMITIVES(Size)
POPGEN_LIST_WITH_PRIMITIVES(Value)
POPGEN_LIST_WITH_PRIMITIVES(double)
POPGEN_LIST_WITH_PRIMITIVES(bool)
POPGEN_LIST_WITH_PRIMITIVES(std::string)
POPGEN_LIST(Scalar)
POPGEN_LIST(Shape)
POPGEN_LIST(DType)
POPGEN_LIST(Attribute)
POPGEN_LIST(NamedOperand)
POPGEN_LIST(std::optional<Value>)
POPGEN_LIST(std::optional<Scalar>)
POPGEN_LIST(std::tuple<Int, Int>)
POPGEN_LIST(std::tuple<Int, Size>)
POPGEN_LIST(std::tuple<Size, Size>)
POPGEN_LIST(std::tuple<Int, Value>)
POPGEN_INSTANCE class List<List<Int>>;
POPGEN_INSTANCE class List<std::tuple<Value, Int>>;

POPGEN_INSTANCE Shape rt::as(const List<Int>&);
POPGEN_INSTANCE List<Scalar> rt::as(const List<Int>&);
POPGEN_INSTANCE List<Scalar> rt::as(const Shape&);
POPGEN_INSTANCE List<Scalar> rt::as(const List<Value>&);
POPGEN_INSTANCE List<std::optional<Value>> rt::as(const List<Value>&);
POPGEN_INSTANCE Boxed::Boxed(const List<std::optional<Value>>&);
POPGEN_INSTANCE std::string text(const List<Int>&);
POPGEN_INSTANCE std::string text(const Shape&);

}  // namespace popgen

#undef POPGEN_LIST_WITH_PRIMITIVES
#undef POPGEN_LIST
#undef POPGEN_INSTANCE
