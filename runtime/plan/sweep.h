#ifndef WICK_RUNTIME_PLAN_SWEEP_H_
#define WICK_RUNTIME_PLAN_SWEEP_H_

#include "absl/container/inlined_vector.h"
#include "runtime/plan/step.h"

namespace wick::plan {

inline constexpr size_t kLongestChain = 32;

// Operations that can run block by block. The first has the sizes of them all,
// except that some may have one number for each row.
struct Chain {
  absl::InlinedVector<const Pointwise*, kLongestChain> operations;
  // For each: whether anything outside the chain reads its result.
  absl::InlinedVector<bool, kLongestChain> is_stored;
  // Whether it has a reduction, so that a block must hold whole rows.
  bool has_rows = false;
};

// One pass over memory. It applies each function in turn to a block that stays
// in the first cache, so it needs no code for the chain as a whole.
Step MakeSweep(const Chain& chain);

}  // namespace wick::plan

#endif  // WICK_RUNTIME_PLAN_SWEEP_H_
