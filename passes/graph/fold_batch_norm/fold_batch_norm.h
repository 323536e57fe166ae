#ifndef WICK_PASSES_GRAPH_FOLD_BATCH_NORM_FOLD_BATCH_NORM_H_
#define WICK_PASSES_GRAPH_FOLD_BATCH_NORM_FOLD_BATCH_NORM_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/graph/fold_batch_norm/fold_batch_norm.pb.h"

namespace wick {

// Moves an eval-mode batch norm into the weights of the convolution or linear
// layer before it, if nothing else reads that layer's result.
//
//   batch_norm(conv(x, w, b))  =>  conv(x, w * scale, (b - mean) * scale +
//   beta)
//
// The arithmetic on the weights is left as nodes, for `fold_constants`.
absl::StatusOr<bool> FoldBatchNorm(ir::Program& program,
                                   const FoldBatchNormOptions& options = {});

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_FOLD_BATCH_NORM_FOLD_BATCH_NORM_H_
