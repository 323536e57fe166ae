#ifndef WICK_PASSES_GRAPH_OUTLINE_MODULES_OUTLINE_MODULES_H_
#define WICK_PASSES_GRAPH_OUTLINE_MODULES_OUTLINE_MODULES_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Gives each call of a module a function of its own, also inside branches and
// loops.
//
//   %h = aten.relu.default(%x)  at self.act     %h = call @self.act(%x)
//   %y = aten.neg.default(%h)   at self     =>  %y = aten.neg.default(%h)
//
// The function takes the leaves of the call's arguments and gives those of its
// result; whatever else crosses the boundary comes after them. Sizes are
// computed anew on the side that needs them. A call whose nodes are not all in
// a row stays in its caller, and its module's metadata says why.
absl::StatusOr<bool> OutlineModules(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_OUTLINE_MODULES_OUTLINE_MODULES_H_
