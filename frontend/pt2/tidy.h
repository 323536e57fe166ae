#ifndef WICK_FRONTEND_PT2_TIDY_H_
#define WICK_FRONTEND_PT2_TIDY_H_

#include "ir/graph.h"

namespace wick::pt2 {

// Takes out of a verified function what only export has put there: unused reads
// of sizes and weights, extra results, and types that a call need not meet.
void Tidy(ir::Function& function);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_TIDY_H_
