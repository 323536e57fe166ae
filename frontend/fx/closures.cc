#include "frontend/fx/closures.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/region_edits.h"

namespace wick::fx {

std::vector<ir::Node*> NodesInside(const ir::Node& node) {
  std::vector<ir::Node*> nodes;
  for (const auto& region : node.regions()) {
    const std::vector<ir::Node*> own = ir::CollectPreOrder(*region);
    nodes.insert(nodes.end(), own.begin(), own.end());
  }
  return nodes;
}

std::vector<ir::Value*> CapturedBy(const ir::Node& node) {
  std::vector<ir::Value*> captured;
  absl::flat_hash_set<const ir::Value*> seen;
  for (const ir::Node* inner : NodesInside(node)) {
    inner->ForEachInput([&](ir::Value* value) {
      if (seen.insert(value).second && !ir::IsDefinedInside(*value, node))
        captured.push_back(value);
    });
  }
  return captured;
}

std::vector<ir::Node*> UsersIn(const ir::Region& region,
                               const ir::Value& value) {
  std::vector<ir::Node*> users = value.users();
  std::erase_if(users, [&](const ir::Node* user) {
    while (user != nullptr && &user->parent() != &region)
      user = user->parent().owner();
    return user == nullptr;
  });
  return users;
}

void ReplaceIn(const std::vector<ir::Node*>& users, const ir::Value* value,
               const ir::Operand& replacement) {
  for (ir::Node* user : users) {
    std::vector<ir::Operand> operands = user->operands();
    for (ir::Operand& operand : operands) {
      operand = operand.MapValues([&](ir::Value* used) {
        return used == value ? replacement : ir::Operand(used);
      });
    }
    user->set_operands(std::move(operands));
  }
}

void ReplaceInside(const ir::Node& node, const ir::Value* value,
                   const ir::Operand& replacement) {
  for (const auto& region : node.regions())
    ReplaceIn(UsersIn(*region, *value), value, replacement);
}

void AddOperand(ir::Node& node, ir::Operand operand) {
  std::vector<ir::Operand> operands = node.operands();
  operands.push_back(std::move(operand));
  node.set_operands(std::move(operands));
}

}  // namespace wick::fx
