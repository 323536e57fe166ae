#ifndef WICK_FRONTEND_PT2_FUNCTIONALIZED_H_
#define WICK_FRONTEND_PT2_FUNCTIONALIZED_H_

#include "absl/status/status.h"
#include "frontend/pt2/scope.h"

namespace wick::pt2 {

// Imports `auto_functionalized` or `auto_functionalized_v2`, which run an
// operator that writes on copies, and give the copies after its results. The
// node's first input must be the operator.
absl::Status ImportFunctionalized(Scope& scope, const Node& node);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_FUNCTIONALIZED_H_
