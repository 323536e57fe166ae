#ifndef WICK_PASSES_GRAPH_PRUNE_PRUNE_H_
#define WICK_PASSES_GRAPH_PRUNE_PRUNE_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/graph/prune/prune.pb.h"

namespace wick {

// Masks the weights and inputs of linear layers and convolutions.
//
//   linear(x, w, b)  =>  linear(x * kept(x), w * w_mask, b)
//
// A weight's mask is a new buffer, so it holds while the program is trained. An
// input's is computed on each call.
absl::StatusOr<bool> Prune(ir::Program& program, const PruneOptions& options);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_PRUNE_PRUNE_H_
