#ifndef WICK_FRONTEND_PT2_NODES_H_
#define WICK_FRONTEND_PT2_NODES_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "frontend/pt2/scope.h"

namespace wick::pt2 {

// Imports the nodes of the scope's graph, whose inputs must be bound. An error
// names the source line of the node at fault.
absl::Status ImportNodes(Scope& scope);

// Imports one node, within the builder's present surroundings.
absl::Status ImportCall(Scope& scope, const Node& node);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_NODES_H_
