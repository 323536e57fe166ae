#ifndef WICK_PASSES_PICTURES_FROM_METHOD_H_
#define WICK_PASSES_PICTURES_FROM_METHOD_H_

#include "ir/program.h"
#include "passes/pictures/diagram.h"

namespace wick::pictures {

// The whole diagram of a method, with all boxes folded. It refers to the
// program's nodes.
Diagram FromMethod(const ir::Program& program, const ir::Method& method);

}  // namespace wick::pictures

#endif  // WICK_PASSES_PICTURES_FROM_METHOD_H_
