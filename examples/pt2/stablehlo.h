// Prints a graph that is legal for the target `stablehlo`, and has fixed sizes, in MLIR's generic form.
#pragma once

#include <popgen/popgen.h>
#include <popgen/program.h>

#include <ostream>

// `data` gives the elements of a weight, and `place` names a node's origin in messages.
void write_stablehlo(std::ostream& out, const popgen::Program& program,
                     const std::function<std::string(popgen::Value)>& data,
                     const std::function<std::string(int)>& place);
