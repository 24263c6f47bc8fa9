// The literals of ONNX's text syntax.
#pragma once

#include "popgen/boxed.h"

namespace popgen::syntax {

// Quoted unless it is a plain identifier.
std::string identifier(const std::string& name);
// As `float[batch, 3]`.
std::string type(DType dtype, const Shape& shape);
// As `int64[2] {1, 2}`.
std::string tensor(DType dtype, const Shape& shape, const List<Scalar>& elements);
// As `axis: int = 1`. `kind` is the attribute's type in the YAML.
std::string attribute(std::string_view name, std::string_view kind, const Boxed& value);
std::string listed(const List<std::string>& items, std::string_view separator = ", ");

}  // namespace popgen::syntax
