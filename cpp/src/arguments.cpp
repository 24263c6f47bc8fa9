// Orders named arguments, and fills in the defaults.
#include "popgen/arguments.h"

#include <algorithm>

#include "parameters.h"
#include "popgen/runtime.h"

namespace popgen {
namespace {

Boxed stretched(const Boxed& value, int length) {
  const bool is_single = value.kind() == Boxed::Kind::list && value.items().size() == 1;
  if (!length || !(is_single || value.kind() == Boxed::Kind::scalar)) return value;
  return Boxed(Boxed::Kind::list, List<Boxed>(length, is_single ? value.items()[0] : value));
}

}  // namespace

List<Boxed> ordered_arguments(const Lowering& row, std::map<std::string, Boxed, std::less<>> given) {
  const auto declarations = std::ranges::equal_range(builtin_declarations(), row.name, {}, &Declared::overload);
  List<Boxed> arguments;
  for (const Parameter& parameter : parse_parameters(row.parameters)) {
    const auto found = std::ranges::find(declarations, parameter.name, &Declared::argument);
    const Declared declared = found == declarations.end() ? Declared{} : *found;
    if (const auto value = given.find(parameter.name); value != given.end()) {
      arguments.push_back(stretched(value->second, declared.length));
      given.erase(value);
    } else if (declared.default_value) {
      arguments.push_back(declared.default_value());
    } else {
      refuse(joined({row.name, " needs the argument `", parameter.name, "`"}));
    }
  }
  for (const char* name : {"layout", "device", "pin_memory", "memory_format", "non_blocking", "generator"}) {
    given.erase(name);
  }
  if (!given.empty()) refuse(joined({row.name, " has no argument `", given.begin()->first, "`"}));
  return arguments;
}

}  // namespace popgen
