#ifndef WICK_PASSES_ANALYSIS_COST_PEAK_MEMORY_H_
#define WICK_PASSES_ANALYSIS_COST_PEAK_MEMORY_H_

#include <vector>

#include "passes/analysis/execution.h"
#include "passes/analysis/formula.h"
#include "passes/analysis/places.h"

namespace wick::analysis {

// Those of a tensor, or of the tensors in a list, if they were dense.
Formula BytesOf(const Known& known);

// For each module: the most bytes that the tensors made in it hold at one time.
// A tensor lives as long as the interpreter keeps it or a view of it, without
// gradients. What an operator needs only while it runs is left out.
std::vector<Formula> PeakMemory(const Execution& execution,
                                const ModuleIndex& modules);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_COST_PEAK_MEMORY_H_
