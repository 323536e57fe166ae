#ifndef WICK_PASSES_GRAPH_BAKE_MASKS_BAKE_MASKS_H_
#define WICK_PASSES_GRAPH_BAKE_MASKS_BAKE_MASKS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Puts the zeros of `prune` into the weights themselves, under their own keys,
// and removes the masks of weights and of inputs.
//
//   linear(x * kept(x), w * w_mask, b)  =>  linear(x, w', b)
absl::StatusOr<bool> BakeMasks(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_BAKE_MASKS_BAKE_MASKS_H_
