#ifndef WICK_PASSES_ANALYSIS_PRECISION_PRECISION_H_
#define WICK_PASSES_ANALYSIS_PRECISION_PRECISION_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/analysis/precision/precision.pb.h"
#include "passes/analysis/registry.h"

namespace wick {

// The number format of each operand that `quantize` can take, how that differs
// from a baseline, and the average bits in linear layers and convolutions.
absl::StatusOr<analysis::Report> AnalyzePrecision(
    const ir::Program& program, const PrecisionOptions& options,
    const analysis::Examples* examples);

}  // namespace wick

#endif  // WICK_PASSES_ANALYSIS_PRECISION_PRECISION_H_
