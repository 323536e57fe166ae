#include "passes/graph/remove_redundant_guards/remove_redundant_guards.h"

#include "ir/facts.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

bool Sweep(ir::Region& region, ir::Facts& facts) {
  bool changed = false;
  for (const ir::Value* argument : region.arguments())
    facts.AssumeSizesOf(argument->type());
  for (ir::Node* node :
       std::vector(region.nodes().begin(), region.nodes().end())) {
    const size_t mark = facts.Mark();
    if (node->kind() == ir::NodeKind::kIf) {
      for (const bool taken : {true, false}) {
        facts.Assume(node->operand(0), taken);
        changed |= Sweep(node->region(taken ? 0 : 1), facts);
        facts.RollBack(mark);
      }
    } else if (node->kind() == ir::NodeKind::kLoop) {
      changed |= Sweep(node->region(0), facts);
      if (!node->region(0).always_raises()) {
        facts.Assume(node->region(0).yield().operand(0), true);
      }
      changed |= Sweep(node->region(1), facts);
      facts.RollBack(mark);
    } else if (node->kind() == ir::NodeKind::kGuard) {
      if (facts.Decide(node->operand(0)) == node->operand(1)) {
        node->Erase();
        changed = true;
        continue;
      }
      facts.Assume(node->operand(0), node->operand(1));
    }
    for (const ir::Value* result : node->results())
      facts.AssumeSizesOf(result->type());
  }
  return changed;
}

}  // namespace

absl::StatusOr<bool> RemoveRedundantGuards(ir::Program& program) {
  bool changed = false;
  for (const auto& function : program.functions) {
    ir::Facts facts;
    changed |= Sweep(function->body(), facts);
  }
  return changed;
}

WICK_REGISTER_GRAPH_PASS("remove_redundant_guards", RemoveRedundantGuards,
                         "Removes guards that earlier facts imply.");

}  // namespace wick
