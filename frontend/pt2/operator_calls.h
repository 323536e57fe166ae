#ifndef WICK_FRONTEND_PT2_OPERATOR_CALLS_H_
#define WICK_FRONTEND_PT2_OPERATOR_CALLS_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "frontend/pt2/operator_arguments.h"
#include "frontend/pt2/scope.h"

namespace wick::pt2 {

// Imports a node that calls the dispatcher's operator `name`. Reads of sizes
// become primitives, and export's own checks become guards.
absl::Status ImportOperator(Scope& scope, const Node& node,
                            const std::string& name);

// Adds the operator's node, and binds `outputs` to its results.
absl::Status CallOperator(Scope& scope, const std::string& name,
                          const std::vector<NamedOperand>& arguments,
                          std::span<const Argument> outputs);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_OPERATOR_CALLS_H_
