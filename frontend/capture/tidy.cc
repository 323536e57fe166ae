#include "frontend/capture/tidy.h"

#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "ir/effects.h"

namespace wick::capture {
namespace {

using ir::Node;
using ir::NodeKind;

void RemoveUnusedQuestions(ir::Function& function) {
  const std::vector<Node*> nodes = ir::CollectPostOrder(function.body());
  for (Node* node : std::views::reverse(nodes)) {
    if ((node->primitive() || node->kind() == NodeKind::kParam) &&
        !node->HasUsedResults() && ir::EffectsOf(*node).IsRemovable()) {
      node->Erase();
    }
  }
}

void HoistGuards(ir::Function& function) {
  const ir::Region& body = function.body();
  absl::flat_hash_set<const ir::Value*> early(body.arguments().begin(),
                                              body.arguments().end());
  Node* first_late = nullptr;
  for (Node* node : std::vector(body.nodes().begin(), body.nodes().end())) {
    // Once an operator has run, an input's sizes may have been changed in
    // place.
    bool is_early = node->kind() == NodeKind::kGuard ||
                    (node->primitive() &&
                     (!first_late || ir::IsArithmetic(*node->primitive())));
    node->ForEachInput(
        [&](ir::Value* input) { is_early &= early.contains(input); });
    if (is_early) {
      early.insert(node->results().begin(), node->results().end());
      if (first_late != nullptr) node->MoveBefore(*first_late);
    } else if (first_late == nullptr) {
      first_late = node;
    }
  }
}

}  // namespace

void Tidy(ir::Function& function) {
  RemoveUnusedQuestions(function);
  HoistGuards(function);
}

}  // namespace wick::capture
