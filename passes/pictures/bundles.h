#ifndef WICK_PASSES_PICTURES_BUNDLES_H_
#define WICK_PASSES_PICTURES_BUNDLES_H_

#include "passes/pictures/diagram.h"

namespace wick::pictures {

// Puts what makes a large model hard to read into boxes that can be folded:
// long rows of operations between modules, all but the first of many layers
// that are alike, and crowds of inputs or outputs.
void AddBundles(Diagram& diagram);

}  // namespace wick::pictures

#endif  // WICK_PASSES_PICTURES_BUNDLES_H_
