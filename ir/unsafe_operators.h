#ifndef WICK_IR_UNSAFE_OPERATORS_H_
#define WICK_IR_UNSAFE_OPERATORS_H_

#include "absl/status/status.h"
#include "ir/program.h"

namespace wick::ir {

// Fails with kFailedPrecondition at the first operator that touches files, raw
// memory or other processes, in the program or in a backward that it holds.
absl::Status RefuseUnsafeOperators(const Program& program);

}  // namespace wick::ir

#endif  // WICK_IR_UNSAFE_OPERATORS_H_
