#ifndef WICK_PASSES_ANALYSIS_BUILTIN_RULES_H_
#define WICK_PASSES_ANALYSIS_BUILTIN_RULES_H_

#include <vector>

#include "ir/graph.h"
#include "passes/analysis/known_values.h"
#include "passes/analysis/size_algebra.h"

namespace wick::analysis {

// What is known of the results of a primitive that is no arithmetic.
std::vector<Known> InferBuiltin(const ir::Node& node,
                                const std::vector<Known>& operands,
                                const SizeAlgebra& algebra);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_BUILTIN_RULES_H_
