#ifndef WICK_PASSES_PICTURES_DOT_H_
#define WICK_PASSES_PICTURES_DOT_H_

#include <string>

#include "passes/pictures/diagram.h"

namespace wick::pictures {

// The open boxes as clusters and the others as nodes, in Graphviz's language.
// It names source files without their folders.
std::string ToDot(Diagram diagram);

}  // namespace wick::pictures

#endif  // WICK_PASSES_PICTURES_DOT_H_
