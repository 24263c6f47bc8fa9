// Folds the operators on constants that Python and C++ compute alike.
#pragma once

#include "popgen/graph.h"

namespace popgen {

// The elements of the node's output, before rounding to `dtype`, or nothing where the node has to stay.
std::optional<List<Scalar>> fold(const Node& node, DType dtype, const Shape& shape);

}  // namespace popgen
