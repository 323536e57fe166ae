#ifndef WICK_PASSES_GRAPH_REMOVE_AUTOGRAD_REMOVE_AUTOGRAD_H_
#define WICK_PASSES_GRAPH_REMOVE_AUTOGRAD_REMOVE_AUTOGRAD_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Takes out of a frozen program the nodes that only serve a backward pass:
// custom backwards, refusals, and all that asks or sets `requires_grad`. It
// leaves any other program as it is.
absl::StatusOr<bool> RemoveAutograd(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_REMOVE_AUTOGRAD_REMOVE_AUTOGRAD_H_
