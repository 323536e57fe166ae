#ifndef WICK_RUNTIME_OPERATORS_H_
#define WICK_RUNTIME_OPERATORS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "runtime/operation.h"
#include "runtime/source.h"

namespace wick::runtime {

struct PreparedOperator {
  std::vector<Source> operands;  // One for each argument of the schema.
  Operation operation;
};

// Resolves an operator node, once, to the dispatcher or to a tuned kernel.
// Fails if the operator is not registered or the node does not suit its schema.
// The operation refers to `node`, and checks each result's dtype and rank.
absl::StatusOr<PreparedOperator> PrepareOperator(const ir::Node& node,
                                                 const DeviceMap& devices,
                                                 Source::Resolve resolve);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_OPERATORS_H_
