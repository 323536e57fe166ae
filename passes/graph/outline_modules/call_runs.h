#ifndef WICK_PASSES_GRAPH_OUTLINE_MODULES_CALL_RUNS_H_
#define WICK_PASSES_GRAPH_OUTLINE_MODULES_CALL_RUNS_H_

#include <list>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"

namespace wick::outlining {

// All the nodes of one module call, in a row in one region.
struct CallRun {
  ir::Node* first = nullptr;
  ir::Node* last = nullptr;
  ir::Node* after = nullptr;  // The next node, which may be the yield.
  int order = 0;              // Of `first`, in the function.
  std::list<ir::Node*>::const_iterator start;  // Where `first` is.

  std::vector<ir::Node*> Nodes() const;
};
using CallRuns = absl::flat_hash_map<const ir::ModuleCall*, CallRun>;

// Whether it stands for the function itself, rather than for a call in it.
bool IsOwnCall(const ir::Function& function, const ir::ModuleCall* call);

// Brings each call's nodes together as far as that goes. Weights and the sizes
// that capture reads first belong to no call; an early guard goes back to its
// own; a branch or a loop belongs to the call that holds all its nodes.
void GatherCalls(ir::Function& function);

// Leaves out the calls whose nodes are none, or scattered, or never return.
CallRuns FindRuns(const ir::Function& function);

// Drops the signatures whose leaves are gone, or out of reach of their calls.
void DropLostSignatures(ir::Function& function, const CallRuns& runs);

}  // namespace wick::outlining

#endif  // WICK_PASSES_GRAPH_OUTLINE_MODULES_CALL_RUNS_H_
