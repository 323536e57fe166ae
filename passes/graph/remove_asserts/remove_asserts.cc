#include "passes/graph/remove_asserts/remove_asserts.h"

#include <algorithm>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "ir/alteration.h"
#include "ir/operators.h"
#include "ir/region_edits.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::Node;
using ir::NodeKind;

constexpr std::string_view kReads[] = {"aten.is_nonzero", "aten.item",
                                       "aten._local_scalar_dense", "aten.equal",
                                       "aten.allclose"};

// The bools and floats that come from tensors' numbers and constants alone.
class Readings {
 public:
  explicit Readings(const ir::Function& function) {
    for (const Node* node : ir::CollectPostOrder(function.body())) {
      for (size_t i = 0; i < node->results().size(); ++i) {
        const ir::Type& type = node->result(i)->type();
        if (type.is_number() && type.kind() != ir::Type::Kind::kInt &&
            Gives(*node, i)) {
          values_.insert(node->result(i));
        }
      }
    }
  }

  bool Has(const ir::Operand& operand) const {
    bool has = true;
    operand.ForEachValue(
        [&](const ir::Value* value) { has &= values_.contains(value); });
    return has;
  }

 private:
  bool Gives(const Node& node, size_t result) const {
    if (node.primitive())
      return ir::IsArithmetic(*node.primitive()) && Has(node.operands());
    if (node.kind() != NodeKind::kIf)
      return std::ranges::count(kReads, ir::BaseNameOf(node)) > 0;
    return Has(node.operand(0)) &&
           std::ranges::all_of(node.regions(), [&](const auto& side) {
             return side->always_raises() || Has(side->yield().operand(result));
           });
  }

  absl::flat_hash_set<const ir::Value*> values_;
};

bool RemoveCheck(const ir::Program& program, Node& check) {
  const bool then_raises = check.region(0).always_raises();
  if (then_raises == check.region(1).always_raises()) return false;
  ir::Region& rest = check.region(then_raises ? 1 : 0);
  const std::vector<ir::Operand>& results = rest.yield().operands();
  for (size_t i = 0; i < results.size(); ++i) {
    if (!ir::CanReplace(program, *check.result(i), results[i])) return false;
  }
  ir::MoveNodesBefore(rest, check);
  for (size_t i = 0; i < results.size(); ++i)
    check.result(i)->ReplaceAllUsesWith(results[i]);
  check.Erase();
  return true;
}

}  // namespace

absl::StatusOr<bool> RemoveAsserts(ir::Program& program) {
  bool changed = false;
  for (const auto& function : program.functions) {
    const Readings readings(*function);
    for (Node* node : ir::CollectPostOrder(function->body())) {
      if (ir::BaseNameOf(*node) == "aten._assert_async" &&
          node->results().empty()) {
        node->Erase();
        changed = true;
      } else if (node->kind() == NodeKind::kIf &&
                 !node->operand(0).is_constant() &&
                 readings.Has(node->operand(0))) {
        changed |= RemoveCheck(program, *node);
      }
    }
  }
  if (changed) ir::NoteAlteration(program, "remove_asserts");
  return changed;
}

WICK_REGISTER_GRAPH_PASS(
    "remove_asserts", RemoveAsserts,
    "Removes the model's checks of the numbers in tensors.");

}  // namespace wick
