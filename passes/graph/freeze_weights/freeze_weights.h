#ifndef WICK_PASSES_GRAPH_FREEZE_WEIGHTS_FREEZE_WEIGHTS_H_
#define WICK_PASSES_GRAPH_FREEZE_WEIGHTS_FREEZE_WEIGHTS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Marks the program as for inference with the weights that it has now. The
// manager then gives it its own copy of them.
absl::StatusOr<bool> FreezeWeights(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_FREEZE_WEIGHTS_FREEZE_WEIGHTS_H_
