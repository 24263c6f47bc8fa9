// How each IR operator maps to ONNX.
#pragma once

#include <span>
#include <string_view>

namespace popgen {

struct Signature {
  std::string_view name;
  // Empty for an operator of ours, which legalisation rewrites.
  std::string_view onnx;
  std::string_view domain;
  // The first opset that has it.
  int since;
  // Each as `x: tensor, axes: ints`. Inputs are in ONNX's order, and a list of tensors is `tensors`.
  std::string_view inputs;
  std::string_view attributes;
  // A letter for each tensor input and each output: `T` where its dtype is that variable or follows from it, else `-`.
  std::string_view data_inputs = {};
  std::string_view data_outputs = {};
  bool is_random = false;
};

// Generated from `op_specs/ir/`.
std::span<const Signature> builtin_signatures();
// Generated from the YAML of a user, and not part of this library.
std::span<const Signature> custom_signatures();

}  // namespace popgen
