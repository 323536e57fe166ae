#ifndef WICK_RUNTIME_PLAN_FUSION_H_
#define WICK_RUNTIME_PLAN_FUSION_H_

#include <span>
#include <vector>

#include "runtime/plan/step.h"

namespace wick::plan {

// Makes one step of each run of elementwise functions and row reductions over
// the same sizes. What no other step reads is never stored.
std::vector<Step> Fuse(std::vector<Work> work, std::span<const Buffer> buffers);

}  // namespace wick::plan

#endif  // WICK_RUNTIME_PLAN_FUSION_H_
