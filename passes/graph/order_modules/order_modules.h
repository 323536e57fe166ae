#ifndef WICK_PASSES_GRAPH_ORDER_MODULES_ORDER_MODULES_H_
#define WICK_PASSES_GRAPH_ORDER_MODULES_ORDER_MODULES_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Puts the modules' functions in the order in which the model declares its
// children, rather than that of the calls, and numbers those of one module
// without gaps: `self.act`, `self.act@1`. A module that is called or holds a
// weight, but is not declared, is added after its siblings.
absl::StatusOr<bool> OrderModules(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_ORDER_MODULES_ORDER_MODULES_H_
