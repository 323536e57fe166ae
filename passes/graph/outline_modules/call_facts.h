#ifndef WICK_PASSES_GRAPH_OUTLINE_MODULES_CALL_FACTS_H_
#define WICK_PASSES_GRAPH_OUTLINE_MODULES_CALL_FACTS_H_

#include "ir/graph.h"
#include "passes/graph/outline_modules/call_runs.h"

namespace wick::outlining {

// Notes on each call in `runs` what was known of its leaves: on entry, if its
// module may have relied on that, and on exit, if its caller may have.
void NoteFacts(ir::Function& function, const CallRuns& runs);

}  // namespace wick::outlining

#endif  // WICK_PASSES_GRAPH_OUTLINE_MODULES_CALL_FACTS_H_
