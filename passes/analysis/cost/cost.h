#ifndef WICK_PASSES_ANALYSIS_COST_COST_H_
#define WICK_PASSES_ANALYSIS_COST_COST_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/analysis/cost/cost.pb.h"
#include "passes/analysis/registry.h"

namespace wick {

// Counts parameters, buffers, FLOPs and peak memory, for each module and in
// all. A figure is a number, or a formula in the sizes that were not given. It
// needs no weights' numbers. `examples` may be null.
absl::StatusOr<analysis::Report> AnalyzeCost(
    const ir::Program& program, const CostOptions& options,
    const analysis::Examples* examples);

}  // namespace wick

#endif  // WICK_PASSES_ANALYSIS_COST_COST_H_
