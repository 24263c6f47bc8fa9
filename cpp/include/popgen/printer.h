// Prints a program in ONNX's text syntax, which `onnx.parser.parse_model` reads.
#pragma once

#include "popgen/program.h"
#include "popgen/signature.h"

namespace popgen {

// The graph is printed as built: nothing is legalised. Weights become inputs, symbolic sizes become nodes that compute
// them, and operators that ONNX lacks are in the domain `popgen`. `custom` describes the operators of a user.
std::string to_text(const Program& program, const std::string& name = "main", std::span<const Signature> custom = {});

}  // namespace popgen
