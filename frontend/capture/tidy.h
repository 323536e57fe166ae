#ifndef WICK_FRONTEND_CAPTURE_TIDY_H_
#define WICK_FRONTEND_CAPTURE_TIDY_H_

#include "ir/graph.h"

namespace wick::capture {

// Removes the sizes, arithmetic and weights that Python asked for and never
// used. Then moves the guards that need only the inputs to the top, so that
// they fail before anything is computed or written.
void Tidy(ir::Function& function);

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_TIDY_H_
