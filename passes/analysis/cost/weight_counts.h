#ifndef WICK_PASSES_ANALYSIS_COST_WEIGHT_COUNTS_H_
#define WICK_PASSES_ANALYSIS_COST_WEIGHT_COUNTS_H_

#include <cstdint>
#include <vector>

#include "ir/program.h"
#include "passes/analysis/places.h"

namespace wick::analysis {

struct WeightCounts {
  int64_t bytes() const { return parameter_bytes + buffer_bytes; }

  int64_t parameters = 0;
  int64_t parameter_bytes = 0;
  // With the constants that the model makes as it runs, or holds unregistered.
  int64_t buffers = 0;
  int64_t buffer_bytes = 0;
};

// For each module, with its descendants. A tied weight counts once in each. One
// that has no name in the model counts for the modules that use it.
std::vector<WeightCounts> CountWeights(const ir::Program& program,
                                       const ModuleIndex& modules);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_COST_WEIGHT_COUNTS_H_
