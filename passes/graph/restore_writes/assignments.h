#ifndef WICK_PASSES_GRAPH_RESTORE_WRITES_ASSIGNMENTS_H_
#define WICK_PASSES_GRAPH_RESTORE_WRITES_ASSIGNMENTS_H_

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/program.h"
#include "passes/graph/restore_writes/steps.h"

namespace wick::restoring {

// A guess at what the calls of a state's owner leave in it.
struct Assignments {
  // By the node before which the write belongs.
  absl::flat_hash_map<ir::Node*, std::pair<const ir::ModuleCall*, ir::Value*>>
      before;
  // The results and the carried values that hand the state on between them.
  absl::flat_hash_set<const ir::Value*> carriers;
};

// `owner` is the path of the module that holds the state.
Assignments FindAssignments(const ir::Program& program, const Steps& steps,
                            const std::string& state, const std::string& owner);

// Removes those of `carriers` that serve nothing but each other.
void RemoveIdleCarriers(ir::Function& function,
                        absl::flat_hash_set<const ir::Value*> carriers);

}  // namespace wick::restoring

#endif  // WICK_PASSES_GRAPH_RESTORE_WRITES_ASSIGNMENTS_H_
