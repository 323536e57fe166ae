#ifndef WICK_PASSES_GRAPH_FOLD_IF_FOLD_IF_H_
#define WICK_PASSES_GRAPH_FOLD_IF_FOLD_IF_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Replaces each `if` whose condition is settled, by a constant or by the guards
// and branches before it, with the side that it takes.
//
//   %y = if true {                    %a = aten.relu.default(%x)
//     %a = aten.relu.default(%x)  =>  return %a
//     yield %a
//   } else { yield %x }
//   return %y
//
// It also removes a loop that never turns and an `if` that does nothing, moves
// the side opposite a `raise` out of its `if`, and bypasses the results that do
// not depend on the side or on the number of turns.
absl::StatusOr<bool> FoldIf(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_FOLD_IF_FOLD_IF_H_
