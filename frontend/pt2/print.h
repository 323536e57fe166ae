#ifndef WICK_FRONTEND_PT2_PRINT_H_
#define WICK_FRONTEND_PT2_PRINT_H_

#include "absl/status/status.h"
#include "frontend/pt2/scope.h"

namespace wick::pt2 {

// Imports the higher-order `print`, whose first input is a string for Python's
// `format`, as the operator `wick.print`.
absl::Status ImportPrint(Scope& scope, const Node& node);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_PRINT_H_
