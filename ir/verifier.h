#ifndef WICK_IR_VERIFIER_H_
#define WICK_IR_VERIFIER_H_

#include "absl/status/status.h"
#include "ir/program.h"

namespace wick::ir {

// Regions, lists and trees nest at most this deep, so recursion on them is
// safe.
inline constexpr int kMaxNesting = 200;

// Checks that every name resolves, that values are defined before they are
// used, and that types agree. Operators are checked against their schemas only
// when a program is prepared to run.
absl::Status Verify(const Program& program);

// The part of that which can stop holding, since a model may change its own
// weights.
absl::Status VerifyWeightData(const Program& program);

}  // namespace wick::ir

#endif  // WICK_IR_VERIFIER_H_
