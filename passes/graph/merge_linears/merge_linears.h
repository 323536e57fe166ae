#ifndef WICK_PASSES_GRAPH_MERGE_LINEARS_MERGE_LINEARS_H_
#define WICK_PASSES_GRAPH_MERGE_LINEARS_MERGE_LINEARS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/graph/merge_linears/merge_linears.pb.h"

namespace wick {

// Runs linear layers that read the same input as one wider layer.
//
//   %q = linear(%x, %wq)         %qk = linear(%x, cat([%wq, %wk]))
//   %k = linear(%x, %wk)    =>   %q = narrow(%qk, ...)
//                                %k = narrow(%qk, ...)
//
// Joining the weights is left as nodes, for `fold_constants`.
absl::StatusOr<bool> MergeLinears(ir::Program& program,
                                  const MergeLinearsOptions& options);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_MERGE_LINEARS_MERGE_LINEARS_H_
