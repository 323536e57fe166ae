#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "frontend/fx/builder.h"
#include "frontend/fx/closures.h"
#include "frontend/fx/stages.h"

namespace wick::fx {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Operand;

// Follows one state through a function, as a variable.
class Variable {
 public:
  Variable(std::string name, ir::Type type)
      : name_(std::move(name)), type_(std::move(type)) {}

  // Returns what it holds at the end of `region`.
  Operand Follow(ir::Region& region, Operand held) const {
    const std::vector<Node*> nodes(region.nodes().begin(),
                                   region.nodes().end());
    for (Node* node : nodes) {
      if (Is(*node, NodeKind::kWriteState)) {
        held = node->operand(0);
        node->Erase();
      } else if (Is(*node, NodeKind::kReadState) &&
                 held.value() != node->result()) {
        node->result()->ReplaceAllUsesWith(held);
        node->Erase();
      } else if (!node->regions().empty()) {
        held = FollowInto(*node, held);
      }
    }
    return held;
  }

 private:
  bool Is(const Node& node, NodeKind kind) const {
    return node.kind() == kind && node.name() == name_;
  }

  Operand FollowInto(Node& node, const Operand& held) const {
    const bool is_assigned = std::ranges::any_of(
        NodesInside(node),
        [&](const Node* inner) { return Is(*inner, NodeKind::kWriteState); });
    if (!is_assigned) {
      for (const auto& region : node.regions()) Follow(*region, held);
      return held;
    }
    if (node.kind() == NodeKind::kIf) {
      for (const auto& side : node.regions())
        AddOperand(side->yield(), Follow(*side, held));
      return node.AddResult(type_);
    }
    AddOperand(node, held);
    ir::Value* carried = node.region(0).AddArgument(type_);
    Follow(node.region(0), carried);
    AddOperand(node.region(1).yield(), Follow(node.region(1), carried));
    return node.AddResult(type_);
  }

  std::string name_;
  ir::Type type_;
};

}  // namespace

std::set<std::string> HoistStates(const ir::Program& program,
                                  ir::Function& function) {
  ir::Region& body = function.body();
  std::map<std::string, ir::Origin> origins;
  for (Node* node : ir::CollectPostOrder(body)) {
    // What a head computes on the last turn is no result of its loop.
    if (node->kind() == NodeKind::kLoop &&
        std::ranges::count(ir::CollectPreOrder(node->region(0)),
                           NodeKind::kWriteState, &Node::kind) > 0) {
      MoveHeadIntoBody(*node);
    }
  }
  for (const Node* node : ir::CollectPreOrder(body)) {
    if (node->kind() == NodeKind::kWriteState ||
        node->kind() == NodeKind::kReadState) {
      origins.try_emplace(node->name(), node->origin);
    }
  }
  std::set<std::string> assigned;
  for (const auto& [name, origin] : origins) {
    const ir::Type& type = program.states.at(name).type;
    ir::Value* first = Builder(*body.nodes().front(), origin)
                           .Add(NodeKind::kReadState, name, {})
                           .AddResult(type);
    const Operand last = Variable(name, type).Follow(body, first);
    if (last.value() == first) continue;
    Builder(body.yield(), origin).Add(NodeKind::kWriteState, name, {last});
    assigned.insert(name);
  }
  return assigned;
}

}  // namespace wick::fx
