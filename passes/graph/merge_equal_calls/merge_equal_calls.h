#ifndef WICK_PASSES_GRAPH_MERGE_EQUAL_CALLS_MERGE_EQUAL_CALLS_H_
#define WICK_PASSES_GRAPH_MERGE_EQUAL_CALLS_MERGE_EQUAL_CALLS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Has the calls of one module share a function wherever their graphs are equal.
//
//   %a = call @self.act(%x)           %a = call @self.act(%x)
//   %b = call @"self.act@1"(%a)   =>  %b = call @self.act(%a)
//
// The names of symbols do not count. Sizes do not either, if nothing in the
// module has looked at one; those that differ then become unknown.
absl::StatusOr<bool> MergeEqualCalls(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_MERGE_EQUAL_CALLS_MERGE_EQUAL_CALLS_H_
