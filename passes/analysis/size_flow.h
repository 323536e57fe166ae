#ifndef WICK_PASSES_ANALYSIS_SIZE_FLOW_H_
#define WICK_PASSES_ANALYSIS_SIZE_FLOW_H_

#include <span>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/analysis/execution.h"
#include "passes/analysis/size_names.h"

namespace wick::analysis {

// Follows sizes through a method without running it, in terms of the inputs'
// sizes. It takes the branches that sizes decide and both sides of the others,
// and counts the turns of loops. Whatever the inputs' numbers decide gets a
// symbol of its own.
//
// `inputs` is empty, or describes an example. Fails if the method provably
// rejects these sizes.
absl::StatusOr<Execution> FollowSizes(const ir::Program& program,
                                      const ir::Method& method,
                                      const GivenSizes& sizes = {},
                                      std::span<const Known> inputs = {});

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_SIZE_FLOW_H_
