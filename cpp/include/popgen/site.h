// How a rewrite reads a node. Its primitives have their twins in `popgen/passes/rewriting/` and `ir/runtime.py`.
#pragma once

#include "popgen/instances.h"

#if __has_include("popgen/primitives.h")
#include "popgen/primitives.h"
#else  // Only `cpp/include` is on the path.
#include "../../../generated/cpp/include/popgen/primitives.h"
#endif

namespace popgen::rt {

// What a node holds at a place: `0` for an input, `1:` for all inputs from there on, or the name of an attribute.
Boxed held(const Node& node, std::string_view place);

// That of the node that gives `value`.
template <class T>
T operand(std::optional<Value> value, std::string_view place) {
  return unboxing::unboxed<T>(held(*(*value)->node, place));
}

}  // namespace popgen::rt
