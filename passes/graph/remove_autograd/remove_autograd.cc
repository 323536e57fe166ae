#include "passes/graph/remove_autograd/remove_autograd.h"

#include "ir/gradient_operators.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::Node;

// Its one user is what capture puts there: an `unpack` into the outputs.
bool RemoveBackward(Node& node) {
  if (node.operands().empty() || node.results().size() != 1) return false;
  const auto* outputs = node.operand(0).As<ir::Operand::List>();
  Node* unpack = node.result()->only_user();
  if (outputs == nullptr || unpack == nullptr ||
      unpack->primitive() != ir::Primitive::kUnpack ||
      unpack->results().size() != outputs->size()) {
    return false;
  }
  for (size_t i = 0; i < outputs->size(); ++i)
    unpack->result(i)->ReplaceAllUsesWith((*outputs)[i]);
  unpack->Erase();
  node.Erase();
  return true;
}

bool AnswerNo(Node& node) {
  Node* answer = node.InsertBefore(
      ir::NodeKind::kOperator, "aten.zeros.default",
      {ir::Operand::List(), ir::DType::kBool, {}, ir::Device{"cpu"}});
  answer->origin = node.origin;
  node.result()->ReplaceAllUsesWith(answer->AddResult(node.result()->type()));
  node.Erase();
  return true;
}

bool Remove(Node& node) {
  if (node.IsOperator(ir::kCustomBackward) ||
      node.IsOperator(ir::kMissingBackward)) {
    return RemoveBackward(node);
  }
  if (node.IsOperator(ir::kRequiresGrad))
    return node.results().size() == 1 && AnswerNo(node);
  const bool is_idle =
      node.results().empty() && (node.IsOperator(ir::kRefuseGradient) ||
                                 node.IsOperator(ir::kSetRequiresGrad));
  if (is_idle) node.Erase();
  return is_idle;
}

}  // namespace

absl::StatusOr<bool> RemoveAutograd(ir::Program& program) {
  if (!program.frozen) return false;
  bool changed = false;
  for (const auto& function : program.functions) {
    // Listed first, since removing one also erases the node after it.
    std::vector<Node*> nodes = ir::CollectPreOrder(function->body());
    std::erase_if(nodes, [](const Node* node) {
      return node->kind() != ir::NodeKind::kOperator;
    });
    for (Node* node : nodes) changed |= Remove(*node);
  }
  return changed;
}

WICK_REGISTER_GRAPH_PASS(
    "remove_autograd", RemoveAutograd,
    "Removes from a frozen program what only serves gradients.");

}  // namespace wick
