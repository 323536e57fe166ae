#include "passes/graph/freeze_weights/freeze_weights.h"

#include <utility>

#include "passes/manager/registry.h"

namespace wick {

absl::StatusOr<bool> FreezeWeights(ir::Program& program) {
  return !std::exchange(program.frozen, true);
}

WICK_REGISTER_GRAPH_PASS(
    "freeze_weights", FreezeWeights,
    "Takes a snapshot of the weights, apart from the model's.");

}  // namespace wick
