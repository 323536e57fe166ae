#ifndef WICK_FRONTEND_CAPTURE_TIDY_H_
#define WICK_FRONTEND_CAPTURE_TIDY_H_

#include "frontend/capture/path_merging.h"
#include "ir/graph.h"

namespace wick::capture {

// Removes the sizes, arithmetic and weights that Python asked for and never
// used. Then moves the guards that need only the inputs to the top, so that
// they fail before anything is computed or written.
// Keeps one record of each module call, and numbers them.
void Tidy(ir::Function& function, const CallAliases& aliases);

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_TIDY_H_
