#ifndef WICK_FRONTEND_PT2_STATES_H_
#define WICK_FRONTEND_PT2_STATES_H_

#include "absl/status/status.h"
#include "ir/program.h"

namespace wick::pt2 {

// Makes a state of each weight that `function` writes in place, or names in a
// `write` node. The function then reads it first, in place of its `param`
// nodes. Those of other weights in the same memory become views of that state.
absl::Status TurnWrittenWeightsIntoStates(ir::Function& function,
                                          ir::Program& program);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_STATES_H_
