#ifndef WICK_PASSES_GRAPH_OUTLINE_MODULES_EXTRACTION_H_
#define WICK_PASSES_GRAPH_OUTLINE_MODULES_EXTRACTION_H_

#include <vector>

#include "ir/graph.h"
#include "passes/graph/outline_modules/call_runs.h"

namespace wick::outlining {

// Moves the nodes of one call to the empty function `callee`, and leaves a
// `call` in their place. `inner` are the calls that were made inside it,
// callers first; no node refers to them afterwards.
//
// The function takes the leaves of the call's arguments and gives those of its
// result. Whatever else crosses the boundary comes after them.
void Extract(ir::ModuleCall& call, const CallRun& run,
             const std::vector<const ir::ModuleCall*>& inner,
             bool sizes_change_in_place, ir::Function& callee);

}  // namespace wick::outlining

#endif  // WICK_PASSES_GRAPH_OUTLINE_MODULES_EXTRACTION_H_
