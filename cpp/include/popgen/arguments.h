// Puts the arguments of a call in order, for a program that has them by name and without their defaults.
#pragma once

#include <map>

#include "popgen/lowering.h"

namespace popgen {

// What a schema says of an argument, besides its type.
struct Declared {
  std::string_view overload, argument;
  // That of a list such as `int[2]`, for which one number can stand; else 0.
  int length;
  // Null where the argument has no default.
  Boxed (*default_value)();
};

// Generated from the schemas of the built-in lowerings, in the order of the overloads' names.
std::span<const Declared> builtin_declarations();

// All that `Table::lower` takes for `row`. Placement arguments among `given`, such as `device`, are dropped.
List<Boxed> ordered_arguments(const Lowering& row, std::map<std::string, Boxed, std::less<>> given);

}  // namespace popgen
