#include <algorithm>
#include <vector>

#include "frontend/fx/builder.h"
#include "frontend/fx/closures.h"
#include "frontend/fx/stages.h"
#include "ir/region_edits.h"

namespace wick::fx {
namespace {

using ir::Node;
using ir::Operand;
using enum ir::Primitive;

// Whether it cannot fail, whatever its numbers.
bool IsTotal(const Node* node) {
  const auto primitive = node->primitive();
  return node->kind() == ir::NodeKind::kYield || primitive == kAdd ||
         primitive == kSub || primitive == kMul || primitive == kNeg ||
         primitive == kMin || primitive == kMax || primitive == kSize ||
         (primitive >= kEq && primitive <= kNot);
}

Operand Both(const Builder& builder, const Operand& a, const Operand& b) {
  return b == true ? a : b == false ? b : builder.Compute(kAnd, a, b);
}

Operand Select(const Builder& builder, const Operand& test,
               const Operand& first, const Operand& second) {
  if (first == second) return first;
  if (ir::TypeOf(first)->kind() != ir::Type::Kind::kBool) {
    const Builder::Operands boxes = {builder.Box(test), builder.Box(first),
                                     builder.Box(second)};
    return builder.Item(
        builder.Op("where.self", boxes, boxes[1].value()->type()));
  }
  if (second == false) return Both(builder, test, first);
  if (first == true) return builder.Compute(kOr, test, second);
  Operand otherwise = Both(builder, builder.Compute(kNot, test), second);
  if (first == false) return otherwise;
  return builder.Compute(kOr, Both(builder, test, first), otherwise);
}

}  // namespace

void SelectNumbers(ir::Function& function) {
  for (Node* node : ir::CollectPostOrder(function.body())) {
    if (node->kind() != ir::NodeKind::kIf ||
        !std::ranges::all_of(NodesInside(*node), IsTotal) ||
        !std::ranges::all_of(node->results(), [](const ir::Value* result) {
          return result->type().is_number();
        })) {
      continue;
    }
    for (const auto& side : node->regions()) ir::MoveNodesBefore(*side, *node);
    for (size_t i = 0; i < node->results().size(); ++i) {
      node->result(i)->ReplaceAllUsesWith(Select(
          Builder(*node), node->operand(0), node->region(0).yield().operand(i),
          node->region(1).yield().operand(i)));
    }
    node->Erase();
  }
}

}  // namespace wick::fx
