#ifndef WICK_PASSES_ANALYSIS_COST_VIEWS_H_
#define WICK_PASSES_ANALYSIS_COST_VIEWS_H_

#include <cstdint>
#include <vector>

#include "ir/graph.h"
#include "passes/analysis/node_cost.h"

namespace wick::analysis {

// The strides of a tensor at some sample sizes. Empty if it is contiguous.
using Strides = std::vector<int64_t>;

struct Placement {
  bool is_new = true;  // If not, it shares the memory of an operand.
  Strides strides;
};

// Predicts whether a result of an operator is a view or a copy. For `reshape`
// and `contiguous` that depends on `strides`, those of its first operand.
Placement PlaceResult(const ir::Node& node, size_t result, TypeLookup type_of,
                      const Strides& strides);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_COST_VIEWS_H_
