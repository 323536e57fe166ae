#ifndef WICK_PASSES_GRAPH_INLINE_CALLS_INLINE_CALLS_H_
#define WICK_PASSES_GRAPH_INLINE_CALLS_INLINE_CALLS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Replaces each `call` with the nodes of its function, and drops the functions
// that are no longer needed. The nodes keep their module stacks, so this undoes
// outline_modules. A function that calls itself, or always raises, stays.
absl::StatusOr<bool> InlineCalls(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_INLINE_CALLS_INLINE_CALLS_H_
