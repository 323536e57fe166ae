#ifndef WICK_PASSES_GRAPH_REMOVE_DROPOUT_REMOVE_DROPOUT_H_
#define WICK_PASSES_GRAPH_REMOVE_DROPOUT_REMOVE_DROPOUT_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/graph/remove_dropout/remove_dropout.pb.h"

namespace wick {

// Removes each dropout that returns its input: in eval mode, or with p = 0.
// The option `all` removes the others too.
absl::StatusOr<bool> RemoveDropout(ir::Program& program,
                                   const RemoveDropoutOptions& options = {});

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_REMOVE_DROPOUT_REMOVE_DROPOUT_H_
