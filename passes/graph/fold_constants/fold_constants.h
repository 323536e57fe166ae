#ifndef WICK_PASSES_GRAPH_FOLD_CONSTANTS_FOLD_CONSTANTS_H_
#define WICK_PASSES_GRAPH_FOLD_CONSTANTS_FOLD_CONSTANTS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/graph/fold_constants/fold_constants.pb.h"

namespace wick {

// Computes now what depends only on constants and weights.
//
//   %w = param "w"
//   %t = aten.exp.default(%w)    =>    %t = param "w#1"
//
// It freezes the program if it reads a weight. It leaves a tensor that is
// written or returned, and a node that fails, which then fails when it is run.
absl::StatusOr<bool> FoldConstants(ir::Program& program,
                                   const FoldConstantsOptions& options);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_FOLD_CONSTANTS_FOLD_CONSTANTS_H_
