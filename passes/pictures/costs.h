#ifndef WICK_PASSES_PICTURES_COSTS_H_
#define WICK_PASSES_PICTURES_COSTS_H_

#include "ir/program.h"
#include "passes/pictures/diagram.h"

namespace wick::pictures {

// Adds to each box's details the parameters and the FLOPs of all inside it.
void AddCosts(const ir::Program& program, Diagram& diagram);

}  // namespace wick::pictures

#endif  // WICK_PASSES_PICTURES_COSTS_H_
