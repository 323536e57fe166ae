#include "passes/editor/places.h"

#include <algorithm>
#include <ranges>

#include "ir/module_calls.h"

namespace wick::editing {
namespace {

using ir::Node;
using ir::NodeKind;

auto PositionOf(const Node& node) {
  return std::ranges::find(node.parent().nodes(), &node);
}

const ir::ModuleCall* CallOf(const ir::Region& region) {
  if (region.owner() != nullptr) return region.owner()->origin.call;
  const auto& calls = region.function().calls;
  return calls.empty() ? nullptr : &calls.front();
}

}  // namespace

Node* NodeAfter(const Node& node) {
  return node.kind() == NodeKind::kYield ? nullptr
                                         : *std::next(PositionOf(node));
}

Node& PlaceAfter(const ir::Value& value) {
  return value.node() != nullptr ? *NodeAfter(*value.node())
                                 : *value.region().nodes().front();
}

bool FindVisible(const Node& place,
                 absl::FunctionRef<bool(ir::Value*)> is_wanted) {
  const ir::Region& region = place.parent();
  for (auto at = PositionOf(place); at != region.nodes().begin();) {
    if (std::ranges::any_of((*--at)->results(), is_wanted)) return true;
  }
  if (std::ranges::any_of(region.arguments(), is_wanted)) return true;
  const Node* owner = region.owner();
  if (owner == nullptr) return false;
  const bool sees_head =
      owner->kind() == NodeKind::kLoop && &region == &owner->region(1);
  return FindVisible(sees_head ? owner->region(0).yield() : *owner, is_wanted);
}

bool IsVisibleAt(const ir::Value& value, const Node& place) {
  return FindVisible(place, [&](ir::Value* each) { return each == &value; });
}

const ir::ModuleCall* CallAround(const Node& place) {
  const ir::Region& region = place.parent();
  // A weight's node stays in whichever module has read it first.
  auto counts = [](const Node* node) {
    return node->kind() != NodeKind::kParam && node->kind() != NodeKind::kYield;
  };
  const auto at = PositionOf(place);
  const auto next = std::find_if(at, region.nodes().end(), counts);
  const auto previous =
      std::find_if(std::reverse_iterator(at), region.nodes().rend(), counts);
  const ir::ModuleCall* common = nullptr;
  if (next != region.nodes().end() && previous != region.nodes().rend())
    common = ir::CommonCaller((*next)->origin.call, (*previous)->origin.call);
  return common != nullptr ? common : CallOf(region);
}

bool IsBookkeeping(const Node& node) {
  return node.kind() == NodeKind::kGuard ||
         (node.primitive() && node.primitive() < ir::Primitive::kList);
}

}  // namespace wick::editing
