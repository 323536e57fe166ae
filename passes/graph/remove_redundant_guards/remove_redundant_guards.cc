#include "passes/graph/remove_redundant_guards/remove_redundant_guards.h"

#include "ir/fact_walk.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

bool RemoveIfRedundant(ir::Node& node, const ir::Facts& facts) {
  if (node.kind() != ir::NodeKind::kGuard) return false;
  const bool* expected = node.operand(1).As<bool>();
  const bool holds =
      expected ? ir::DecideCondition(facts, node.operand(0)) == *expected
               : facts.Decide(node.operand(0)) == node.operand(1);
  if (holds) node.Erase();
  return holds;
}

}  // namespace

absl::StatusOr<bool> RemoveRedundantGuards(ir::Program& program) {
  bool changed = false;
  for (const auto& function : program.functions) {
    changed |= ir::WalkWithFacts(*function, RemoveIfRedundant);
  }
  return changed;
}

WICK_REGISTER_GRAPH_PASS("remove_redundant_guards", RemoveRedundantGuards,
                         "Removes guards that earlier facts imply.");

}  // namespace wick
