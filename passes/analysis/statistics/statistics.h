#ifndef WICK_PASSES_ANALYSIS_STATISTICS_STATISTICS_H_
#define WICK_PASSES_ANALYSIS_STATISTICS_STATISTICS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/analysis/registry.h"
#include "passes/analysis/statistics/statistics.pb.h"

namespace wick {

// Describes the numbers in weights and, if `examples` is not null, in what
// modules or nodes take and give over all the batches. It holds one batch at a
// time, and leaves no mapped weight resident that it alone has read.
absl::StatusOr<analysis::Report> AnalyzeStatistics(
    const ir::Program& program, const StatisticsOptions& options,
    const analysis::Examples* examples);

}  // namespace wick

#endif  // WICK_PASSES_ANALYSIS_STATISTICS_STATISTICS_H_
