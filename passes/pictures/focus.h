#ifndef WICK_PASSES_PICTURES_FOCUS_H_
#define WICK_PASSES_PICTURES_FOCUS_H_

#include <set>
#include <string>

#include "passes/pictures/diagram.h"

namespace wick::pictures {

// Cuts the diagram down to the first call of one of the modules at `paths`, and
// makes inputs and outputs of the edges that cross its border. A container that
// is never called stands for the calls of its items. Returns false, and changes
// nothing, if there is no such box.
bool Focus(Diagram& diagram, const std::set<std::string>& paths);

}  // namespace wick::pictures

#endif  // WICK_PASSES_PICTURES_FOCUS_H_
