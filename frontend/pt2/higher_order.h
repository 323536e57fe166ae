#ifndef WICK_FRONTEND_PT2_HIGHER_ORDER_H_
#define WICK_FRONTEND_PT2_HIGHER_ORDER_H_

#include <string_view>

#include "absl/status/status.h"
#include "frontend/pt2/scope.h"

namespace wick::pt2 {

// Imports a call of `torch.ops.higher_order.<name>`: as an `if` or a `loop`, or
// as the nodes that it wraps.
absl::Status ImportHigherOrder(Scope& scope, const Node& node,
                               std::string_view name);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_HIGHER_ORDER_H_
