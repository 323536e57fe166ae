#ifndef WICK_RUNTIME_NODE_GRADIENTS_H_
#define WICK_RUNTIME_NODE_GRADIENTS_H_

#include "ir/graph.h"
#include "runtime/operation.h"

namespace wick::runtime {

// Has an operator's node do to autograd what the model did there. `plain` calls
// the operator. The result refers to `node`.
Operation WithGradientsOf(const ir::Node& node, Operation plain);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_NODE_GRADIENTS_H_
