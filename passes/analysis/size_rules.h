#ifndef WICK_PASSES_ANALYSIS_SIZE_RULES_H_
#define WICK_PASSES_ANALYSIS_SIZE_RULES_H_

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/graph.h"
#include "passes/analysis/execution.h"
#include "passes/analysis/size_algebra.h"

namespace wick::analysis {

using KnownLookup = absl::FunctionRef<Known(const ir::Operand&)>;

// The sizes of one tensor that an operator gives, any of which may be unknown.
// Capture states only what holds for every input. These rules fill in what it
// left open, by taking sizes that broadcast to be equal, and by knowing the
// signs of indices and the lengths of lists.
std::vector<ir::SizeExpr> InferSizes(const ir::Node& node, size_t result,
                                     KnownLookup known, SizeAlgebra& algebra);

// The list that an operator gives by cutting a tensor up.
Known InferPieces(const ir::Node& node, KnownLookup known);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_SIZE_RULES_H_
