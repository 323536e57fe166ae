#ifndef WICK_PASSES_GRAPH_PRUNE_INPUT_MASKS_H_
#define WICK_PASSES_GRAPH_PRUNE_INPUT_MASKS_H_

#include "absl/status/status.h"
#include "passes/graph/prune/mask_options.h"
#include "passes/transform/sites.h"

namespace wick::pruning {

// Adds the nodes that mask the site's input anew on each call.
absl::Status MaskInput(const transform::Site& site, const MaskOptions& options);

}  // namespace wick::pruning

#endif  // WICK_PASSES_GRAPH_PRUNE_INPUT_MASKS_H_
