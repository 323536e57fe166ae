#include "passes/graph/restore_writes/steps.h"

#include <algorithm>

#include "ir/module_calls.h"

namespace wick::restoring {
namespace {

using ir::Node;
using ir::NodeKind;

template <typename Map, typename Key>
const Map::mapped_type& FindOrEmpty(const Map& map, const Key& key) {
  static const auto& none = *new Map::mapped_type();
  const auto found = map.find(key);
  return found == map.end() ? none : found->second;
}

bool AddOnce(Steps::Numbers& numbers, size_t step) {
  if (!numbers.empty() && numbers.back() == step) return false;
  numbers.push_back(step);
  return true;
}

bool AlwaysRaises(const Node& node) {
  const auto raises = [](const auto& region) {
    return std::ranges::any_of(region->nodes(), [](const Node* inner) {
      return AlwaysRaises(*inner);
    });
  };
  if (node.kind() == NodeKind::kLoop) return raises(node.regions().front());
  return node.kind() == NodeKind::kRaise ||
         (node.kind() == NodeKind::kIf &&
          std::ranges::all_of(node.regions(), raises));
}

}  // namespace

Steps::Steps(const ir::Function& function) {
  const ir::ModuleCall* previous = nullptr;
  for (Node* node : function.body().nodes()) {
    numbers_[node] = nodes_.size();
    nodes_.push_back(node);
    mentions_.emplace_back();
    Add(*node, previous);
    if (AlwaysRaises(*node)) AddOnce(concerning_all_, nodes_.size() - 1);
    previous = node->origin.call;
  }
}

void Steps::Add(Node& node, const ir::ModuleCall* previous) {
  const size_t step = nodes_.size() - 1;
  node.ForEachInput([&](const ir::Value* value) { Mention(value); });
  for (const ir::ModuleCall* call = node.origin.call; call != nullptr;
       call = call->parent) {
    AddOnce(in_module_[call->path], step);
    if (ir::IsWithin(previous, call)) continue;
    for (int i = call->arguments.CountLeaves(); i-- > 0;)
      Mention(call->leaves[i].get());
  }
  if (node.kind() == NodeKind::kCall) AddOnce(concerning_all_, step);
  if (node.kind() == NodeKind::kReadState ||
      node.kind() == NodeKind::kWriteState)
    accesses_[node.name()].push_back(&node);
  for (const auto& region : node.regions()) {
    previous = node.origin.call;
    for (Node* inner : region->nodes()) {
      Add(*inner, previous);
      previous = inner->origin.call;
    }
  }
}

void Steps::Mention(const ir::Value* value) {
  if (value != nullptr && AddOnce(mentioning_[value], nodes_.size() - 1))
    mentions_.back().push_back(value);
}

size_t Steps::StepOf(const Node& node) const {
  const Node* outer = &node;
  while (outer->parent().owner() != nullptr) outer = outer->parent().owner();
  return numbers_.at(outer);
}

const Steps::Numbers& Steps::Mentioning(const ir::Value* value) const {
  return FindOrEmpty(mentioning_, value);
}

const Steps::Numbers& Steps::InModule(std::string_view path) const {
  return FindOrEmpty(in_module_, path);
}

const std::vector<Node*>& Steps::Accesses(std::string_view state) const {
  return FindOrEmpty(accesses_, state);
}

}  // namespace wick::restoring
