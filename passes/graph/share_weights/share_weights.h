#ifndef WICK_PASSES_GRAPH_SHARE_WEIGHTS_SHARE_WEIGHTS_H_
#define WICK_PASSES_GRAPH_SHARE_WEIGHTS_SHARE_WEIGHTS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// In a frozen program, makes one weight of those that passes have computed
// alike, as they do for a layer that stands on both sides of a branch. The
// model's own weights, and any that are written or returned, stay apart.
absl::StatusOr<bool> ShareWeights(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_SHARE_WEIGHTS_SHARE_WEIGHTS_H_
