#ifndef WICK_PASSES_GRAPH_HOIST_INVARIANTS_HOIST_INVARIANTS_H_
#define WICK_PASSES_GRAPH_HOIST_INVARIANTS_HOIST_INVARIANTS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Moves before a loop the nodes that give the same on each turn. What comes
// from the body runs only if the loop's first test passes.
//
//   loop (%i = 0) {                  %first = prim.lt(0, %n)
//     %go = prim.lt(%i, %n)          if %first {
//     continue_if %go         =>       %k = aten.exp.default(%x)
//   } do {                             loop (%i = 0) { ... } do { ... }
//     %k = aten.exp.default(%x)      }
//     ...
//   }
//
// A node stays if it has an effect, reads what the loop writes, gives what is
// written or what the caller gets, or stands behind a branch or behind a check
// that stays.
absl::StatusOr<bool> HoistInvariants(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_HOIST_INVARIANTS_HOIST_INVARIANTS_H_
