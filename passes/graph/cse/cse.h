#ifndef WICK_PASSES_GRAPH_CSE_CSE_H_
#define WICK_PASSES_GRAPH_CSE_CSE_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Replaces a node with an earlier one that computes the same.
//
//   %a = aten.exp.default(%x)            %a = aten.exp.default(%x)
//   %b = aten.exp.default(%x)       =>   %y = aten.add.Tensor(%a, %a)
//   %y = aten.add.Tensor(%a, %b)
//
// Two ints are the same if their types say so, however they were computed.
absl::StatusOr<bool> Cse(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_CSE_CSE_H_
