#ifndef WICK_PASSES_GRAPH_RESTORE_WRITES_RESTORE_WRITES_H_
#define WICK_PASSES_GRAPH_RESTORE_WRITES_RESTORE_WRITES_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Moves the reads and writes of each state into the modules that make them.
// Capture and torch.export read state first, hand it from module to module as a
// value, and write it last.
//
//   %a = read "m.n"                       %a = read "m.n"   at self.m
//   %b = prim.add(%a, 1)  at self.m   =>  %b = prim.add(%a, 1)  at self.m
//   write "m.n"(%b)                       write "m.n"(%b)   at self.m
//
// A read is moved only to where the state provably holds that value, and a last
// write is dropped only where it already does. A call that fails then leaves
// the writes that it has made, as eager does.
absl::StatusOr<bool> RestoreWrites(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_RESTORE_WRITES_RESTORE_WRITES_H_
