#ifndef WICK_PASSES_PARTITION_ASSIGNMENT_H_
#define WICK_PASSES_PARTITION_ASSIGNMENT_H_

#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"

namespace wick::partitioning {

using Targets = std::set<std::string>;

// The outermost call of a target that `call` is, or is inside. May be null.
const ir::ModuleCall* TargetAround(const ir::ModuleCall* call,
                                   const Targets& targets);
// The calls of targets that a node, or one inside it, belongs to; in order.
std::vector<const ir::ModuleCall*> TargetsIn(const ir::Node& node,
                                             const Targets& targets);

// Says which piece runs each node. Along any path, the numbers never fall.
struct Assignment {
  // A node that is not listed runs with the one around it.
  int PieceOf(const ir::Node* node) const;
  // That of its last user, or -1.
  int LastPieceUsing(const ir::Value& value) const;

  // An `if` that spans pieces has the number of the last.
  absl::flat_hash_map<const ir::Node*, int> pieces;
  std::vector<std::vector<std::string>> targets;  // For each piece.
};

// Where both sides of a branch call one target, both calls get the same piece.
Assignment Assign(const ir::Function& function, const Targets& targets,
                  int targets_per_piece);

}  // namespace wick::partitioning

#endif  // WICK_PASSES_PARTITION_ASSIGNMENT_H_
