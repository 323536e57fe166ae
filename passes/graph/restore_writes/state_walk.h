#ifndef WICK_PASSES_GRAPH_RESTORE_WRITES_STATE_WALK_H_
#define WICK_PASSES_GRAPH_RESTORE_WRITES_STATE_WALK_H_

#include <string>
#include <vector>

#include "passes/graph/restore_writes/assignments.h"
#include "passes/graph/restore_writes/steps.h"

namespace wick::restoring {

// A module's use of a value that a state holds there.
struct Read {
  ir::Node* place;
  ir::Value* value;
  const ir::ModuleCall* reader;
  const ir::ModuleCall* taker;  // Null if it is for `place` alone.
};

struct StateUses {
  // Whether the assignments leave the program's meaning as it is.
  bool is_sound = true;
  std::vector<Read> reads;
  std::vector<ir::Node*> idle_writes;
};

// Follows one state through a function, with its assignments in place.
StateUses FollowState(const Steps& steps, const std::string& state,
                      const Assignments& assignments);

}  // namespace wick::restoring

#endif  // WICK_PASSES_GRAPH_RESTORE_WRITES_STATE_WALK_H_
