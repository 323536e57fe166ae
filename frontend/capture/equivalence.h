#ifndef WICK_FRONTEND_CAPTURE_EQUIVALENCE_H_
#define WICK_FRONTEND_CAPTURE_EQUIVALENCE_H_

#include "ir/program.h"

namespace wick::capture {

// Whether two recordings of one model have the same nodes, the same constant
// tensors, and the same nesting in their results.
bool ComputeTheSame(const ir::Program& a, const ir::Program& b);

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_EQUIVALENCE_H_
