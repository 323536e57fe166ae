#include "ir/alias_analysis.h"

#include <utility>

#include "ir/effects.h"

namespace wick::ir {
namespace {

bool IsInLoop(const Value& value) {
  const Node* owner = value.region().owner();
  while (owner != nullptr && owner->kind() != NodeKind::kLoop) {
    owner = owner->parent().owner();
  }
  return owner != nullptr;
}

}  // namespace

void ForEachHandOver(const Node& node,
                     absl::FunctionRef<void(Value*, Value*)> visit) {
  auto hand_over = [&](const Node& source, const std::vector<Value*>& targets) {
    for (size_t i = 0; i < source.operands().size(); ++i) {
      source.operand(i).ForEachValue(
          [&](Value* value) { visit(value, targets[i]); });
    }
  };
  if (node.kind() == NodeKind::kIf) {
    hand_over(node.region(0).yield(), node.results());
    hand_over(node.region(1).yield(), node.results());
  } else if (node.kind() == NodeKind::kLoop) {
    const std::vector<Value*>& carried = node.region(0).arguments();
    hand_over(node, carried);
    hand_over(node.region(1).yield(), carried);
    for (size_t i = 0; i < carried.size(); ++i)
      visit(carried[i], node.result(i));
  }
}

AliasAnalysis::AliasAnalysis(const Function& function) : outside_(NewGroup()) {
  groups_[outside_].escapes = true;
  for (const Value* argument : function.body().arguments()) {
    group_of_[argument] = outside_;
  }
  const std::vector<Node*> nodes = CollectPreOrder(function.body());
  for (size_t i = 0; i < nodes.size(); ++i) AddNode(*nodes[i], i);
  for (const Node* node : nodes) {
    ForEachHandOver(*node, [&](Value* from, Value* to) { Merge(from, to); });
  }
  function.body().yield().ForEachInput(
      [&](Value* value) { groups_[Root(group_of_.at(value))].escapes = true; });
}

int AliasAnalysis::NewGroup() {
  const int group = static_cast<int>(groups_.size());
  groups_.emplace_back().parent = group;
  return group;
}

int AliasAnalysis::Root(int group) const {
  while (groups_[group].parent != group) {
    group = groups_[group].parent = groups_[groups_[group].parent].parent;
  }
  return group;
}

const AliasAnalysis::Group& AliasAnalysis::GroupOf(const Value* value) const {
  return groups_[Root(group_of_.at(value))];
}

void AliasAnalysis::Merge(int a, int b) {
  Group *kept = &groups_[Root(a)], *joined = &groups_[Root(b)];
  if (kept == joined) return;
  if (kept->writes.size() < joined->writes.size()) std::swap(kept, joined);
  joined->parent = kept->parent;
  kept->escapes |= joined->escapes;
  kept->has_weight |= joined->has_weight;
  kept->writes.merge(joined->writes);
}

void AliasAnalysis::Merge(const Value* a, const Value* b) {
  if (a->type().holds_tensors()) Merge(group_of_.at(a), group_of_.at(b));
}

void AliasAnalysis::AddNodeAt(const Node& node, const Node& place) {
  AddNode(node, positions_.at(&place));
}

void AliasAnalysis::AddNode(const Node& node, int64_t position) {
  positions_[&node] = position;
  for (const auto& region : node.regions()) {
    for (const Value* argument : region->arguments()) {
      group_of_[argument] = NewGroup();
    }
  }
  const Effects effects = EffectsOf(node);
  const bool reaches_outside = effects.is_opaque ||
                               node.kind() == NodeKind::kReadState ||
                               node.kind() == NodeKind::kWriteState;
  for (const Value* result : node.results()) {
    const int group = group_of_[result] = NewGroup();
    if (!result->type().holds_tensors()) continue;
    if (reaches_outside) Merge(outside_, group);
    for (const Value* source : effects.aliased) Merge(source, result);
    if (node.kind() == NodeKind::kParam) {
      groups_[group].has_weight = true;
      Merge(group_of_weight_.try_emplace(node.name(), group).first->second,
            group);
    }
  }
  if (reaches_outside) {
    node.ForEachInput([&](Value* input) {
      if (input->type().holds_tensors()) Merge(outside_, group_of_.at(input));
    });
  }
  if (effects.is_opaque) groups_[Root(outside_)].writes.insert(position);
  for (const Value* target : effects.written) {
    groups_[Root(group_of_.at(target))].writes.insert(position);
  }
}

bool AliasAnalysis::IsWritten(const Value* value) const {
  return value->type().holds_tensors() && !GroupOf(value).writes.empty();
}

bool AliasAnalysis::IsWrittenBetween(const Value* value, const Node& first,
                                     const Node& last) const {
  if (!IsWritten(value)) return false;
  // Across regions, a loop can bring a later write round before `last`.
  if (&first.parent() != &last.parent()) return true;
  const std::set<int64_t>& writes = GroupOf(value).writes;
  auto next = writes.upper_bound(positions_.at(&first));
  return next != writes.end() && *next < positions_.at(&last);
}

bool AliasAnalysis::IsWrittenAfter(const Value* value, const Node& node) const {
  return IsWrittenBetween(value, node, node.parent().function().body().yield());
}

bool AliasAnalysis::IsWrittenInside(const Value* value,
                                    const Node& node) const {
  if (!IsWritten(value) || node.regions().empty()) return false;
  const std::set<int64_t>& writes = GroupOf(value).writes;
  auto next = writes.upper_bound(positions_.at(&node));
  return next != writes.end() &&
         *next <= positions_.at(&node.regions().back()->yield());
}

bool AliasAnalysis::Escapes(const Value* value) const {
  return value->type().holds_tensors() && GroupOf(value).escapes;
}

bool AliasAnalysis::MayBeWeight(const Value* value) const {
  return GroupOf(value).has_weight;
}

bool AliasAnalysis::CanShareMemory(const Value* a, const Value* b) const {
  if (IsWritten(a) || IsWritten(b)) return false;
  // The caller may get one tensor from each turn, and could tell those apart.
  if ((Escapes(a) && IsInLoop(*a)) || (Escapes(b) && IsInLoop(*b)))
    return false;
  if (&GroupOf(a) == &GroupOf(b) && !Escapes(a)) return true;
  auto exposes = [&](const Value* leaving, const Value* other) {
    return Escapes(leaving) && (Escapes(other) || MayBeWeight(other));
  };
  return !exposes(a, b) && !exposes(b, a);
}

}  // namespace wick::ir
