#ifndef WICK_PASSES_GRAPH_SIMPLIFY_SIMPLIFY_H_
#define WICK_PASSES_GRAPH_SIMPLIFY_SIMPLIFY_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/graph/simplify/simplify.pb.h"

namespace wick {

// Applies algebraic identities that hold for every number, NaN and -0.0
// included: `x * 1`, casts and views that change nothing, steps that undo each
// other. It also writes each product with a weight as `aten.linear`, for later
// passes.
absl::StatusOr<bool> Simplify(ir::Program& program,
                              const SimplifyOptions& options);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_SIMPLIFY_SIMPLIFY_H_
