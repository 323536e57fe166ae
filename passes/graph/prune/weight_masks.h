#ifndef WICK_PASSES_GRAPH_PRUNE_WEIGHT_MASKS_H_
#define WICK_PASSES_GRAPH_PRUNE_WEIGHT_MASKS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/graph/prune/mask_options.h"
#include "passes/transform/layers.h"

namespace wick::pruning {

// A mask for each layer's weight, true for what is kept. What a layer's present
// mask has removed stays removed, and counts towards the sparsity.
absl::StatusOr<std::vector<ir::Weight>> ChooseMasks(
    const ir::Program& program, std::span<const transform::Layer* const> layers,
    const MaskOptions& options, uint64_t seed);

}  // namespace wick::pruning

#endif  // WICK_PASSES_GRAPH_PRUNE_WEIGHT_MASKS_H_
