#ifndef WICK_PASSES_PICTURES_FOLDING_H_
#define WICK_PASSES_PICTURES_FOLDING_H_

#include <optional>

#include "passes/pictures/diagram.h"

namespace wick::pictures {

// Opens `depth` levels of modules, with all their branches, loops and bundles.
// Without a depth, it opens as much as stays readable. A bundle that is opened
// is dissolved.
void Unfold(Diagram& diagram, std::optional<int> depth);

}  // namespace wick::pictures

#endif  // WICK_PASSES_PICTURES_FOLDING_H_
