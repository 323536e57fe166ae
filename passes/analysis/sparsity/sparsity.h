#ifndef WICK_PASSES_ANALYSIS_SPARSITY_SPARSITY_H_
#define WICK_PASSES_ANALYSIS_SPARSITY_SPARSITY_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/analysis/registry.h"
#include "passes/analysis/sparsity/sparsity.pb.h"

namespace wick {

// The share of zeros in the weight of each linear layer and convolution, as the
// layer sees it, and the layer's masks.
absl::StatusOr<analysis::Report> AnalyzeSparsity(
    const ir::Program& program, const SparsityOptions& options);

}  // namespace wick

#endif  // WICK_PASSES_ANALYSIS_SPARSITY_SPARSITY_H_
