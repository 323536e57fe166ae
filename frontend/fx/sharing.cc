#include "frontend/fx/sharing.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/operators.h"
#include "ir/region_edits.h"

namespace wick::fx {

using ir::Node;
using ir::NodeKind;
using ir::Value;

namespace {

// What gets the memory of an operand of a yield or a loop.
const Value* HeirOf(const Node& node, size_t index) {
  if (node.kind() == NodeKind::kLoop) return node.region(0).arguments()[index];
  const Node* owner = node.parent().owner();
  if (node.kind() != NodeKind::kYield || owner == nullptr) return nullptr;
  if (owner->kind() == NodeKind::kIf) return owner->result(index);
  return &node.parent() == &owner->region(1) ? HeirOf(*owner, index) : nullptr;
}

}  // namespace

ir::Effects DeclaredEffectsOf(const Node& node) {
  ir::Effects effects = ir::EffectsOf(node);
  // It changes no numbers.
  if (node.IsOperator("aten.detach_.default")) effects.written.clear();
  const ir::OperatorSchema* schema = ir::FindOperator(node.name());
  if (!effects.is_opaque || schema == nullptr) return effects;
  effects = {.draws_random = schema->is_seeded,
             .must_run = schema->result_count == 0};
  for (size_t i = 0; i < node.operands().size(); ++i) {
    node.operand(i).ForEachValue([&](Value* value) {
      if (!value->type().holds_tensors()) return;
      if (schema->arguments.at(i).is_written) effects.written.push_back(value);
      if (schema->arguments[i].is_aliased || schema->is_composite)
        effects.aliased.push_back(value);
    });
  }
  return effects;
}

Sharing::Sharing(const ir::Function& function, Buffers buffers)
    : buffers_(buffers) {
  AddRegion(function.body());
  for (const Value* value : values_) {
    const Node* maker = value->node();
    const bool is_handed_on = maker != nullptr
                                  ? !maker->regions().empty()
                                  : value->region().owner() != nullptr;
    if (!is_handed_on) AddSource(value, value);
  }
}

void Sharing::AddRegion(const ir::Region& region) {
  for (const Value* argument : region.arguments()) {
    if (argument->type().holds_tensors()) values_.push_back(argument);
  }
  for (const Node* node : region.nodes()) {
    const int64_t begin = position_++;
    AddNode(*node);
    for (const auto& inner : node->regions()) AddRegion(*inner);
    spans_[node] = {begin, position_};
    for (const Value* result : node->results()) {
      if (result->type().holds_tensors()) values_.push_back(result);
    }
  }
}

void Sharing::AddNode(const Node& node) {
  const ir::Effects effects = DeclaredEffectsOf(node);
  for (size_t i = 0; i < node.operands().size(); ++i) {
    node.operand(i).ForEachValue([&](const Value* value) {
      if (!value->type().holds_tensors()) return;
      const bool writes = std::ranges::count(effects.written, value) > 0;
      has_writes_ |= writes;
      uses_[value].push_back({&node, HeirOf(node, i), writes});
      if (std::ranges::count(effects.aliased, value) == 0) return;
      for (const Value* result : node.results()) {
        if (result->type().holds_tensors())
          uses_[value].push_back({&node, result, false});
      }
    });
  }
  if (ir::BaseNameOf(node) == "aten.set_") {
    for (const Value* source : effects.aliased)
      uses_[source].push_back({&node, node.operand(0).value(), false});
  }
  if (node.kind() != NodeKind::kLoop) return;
  const ir::Region& head = node.region(0);
  for (size_t i = 0; i < head.arguments().size(); ++i)
    uses_[head.arguments()[i]].push_back(
        {&head.yield(), node.result(i), false});
}

void Sharing::AddSource(const Value* value, const Value* source) {
  std::vector<const Value*> pending = {value};
  while (!pending.empty()) {
    const Value* next = pending.back();
    pending.pop_back();
    if (!sources_[next].insert(source).second) continue;
    for (const Use& use : UsesOf(next)) {
      if (use.heir != nullptr) pending.push_back(use.heir);
    }
  }
}

const std::vector<Sharing::Use>& Sharing::UsesOf(const Value* value) const {
  static const std::vector<Use> kNone;
  const auto found = uses_.find(value);
  return found == uses_.end() ? kNone : found->second;
}

bool Sharing::IsFromOutside(const Value* value, Buffers buffers) const {
  const auto found = sources_.find(value);
  return found != sources_.end() &&
         std::ranges::any_of(found->second, [&](const Value* source) {
           return source->node() == nullptr ||
                  (buffers == Buffers::kMayBePassed &&
                   source->node()->kind() == NodeKind::kReadState);
         });
}

bool Sharing::HaveCommonSource(const Value* a, const Value* b) const {
  const auto first = sources_.find(a), second = sources_.find(b);
  return first != sources_.end() && second != sources_.end() &&
         std::ranges::any_of(first->second, [&](const Value* source) {
           return second->second.contains(source);
         });
}

bool Sharing::MayShare(const Value* a, const Value* b) const {
  return HaveCommonSource(a, b) ||
         (IsFromOutside(a, buffers_) && IsFromOutside(b, buffers_));
}

bool Sharing::IsInside(const Node& inner, const Node& outer) const {
  const int64_t position = spans_.at(&inner).begin;
  return position > spans_.at(&outer).begin && position < spans_.at(&outer).end;
}

// Whether the use can come at or after `place`, before `value` is made anew.
bool Sharing::IsPending(const Value* value, const Use& use,
                        const Node& place) const {
  const int64_t position = spans_.at(use.user).begin;
  bool is_on_other_side = false;
  for (const Node* inner = &place; inner->parent().owner() != nullptr;
       inner = inner->parent().owner()) {
    const Node& owner = *inner->parent().owner();
    if (!IsInside(*use.user, owner)) continue;
    if (owner.kind() == NodeKind::kIf) {
      is_on_other_side |= position > spans_.at(&inner->parent().yield()).begin;
    } else if (!ir::IsDefinedInside(*value, owner)) {
      return true;
    }
  }
  return !is_on_other_side && position >= spans_.at(&place).begin;
}

std::vector<const Value*> Sharing::LiveAliases(const Value* value,
                                               const Node& place) const {
  std::vector<const Value*> aliases;
  for (const Value* other : values_) {
    const Node* maker = other->node();
    const Node* owner = other->region().owner();
    const bool exists =
        (maker == nullptr || spans_.at(maker).end <= spans_.at(&place).begin) &&
        (owner == nullptr || IsInside(place, *owner));
    if (exists && MayShare(value, other) &&
        std::ranges::any_of(UsesOf(other), [&](const Use& use) {
          return IsPending(other, use, place);
        })) {
      aliases.push_back(other);
    }
  }
  return aliases;
}

bool Sharing::LeadsToWrite(std::vector<Use> uses, const Node* within) const {
  absl::flat_hash_set<const Value*> seen;
  while (!uses.empty()) {
    const Use use = uses.back();
    uses.pop_back();
    if (within != nullptr && !IsInside(*use.user, *within)) continue;
    if (use.writes) return true;
    if (use.heir == nullptr || !seen.insert(use.heir).second) continue;
    const std::vector<Use>& next = UsesOf(use.heir);
    uses.insert(uses.end(), next.begin(), next.end());
  }
  return false;
}

bool Sharing::IsWrittenFrom(const Value* value, const Node& place) const {
  if (!has_writes_) return false;
  std::vector<Use> pending;
  for (const Value* alias : LiveAliases(value, place)) {
    for (const Use& use : UsesOf(alias)) {
      if (IsPending(alias, use, place)) pending.push_back(use);
    }
  }
  return LeadsToWrite(std::move(pending), nullptr);
}

bool Sharing::IsWrittenThrough(const Value* value) const {
  return has_writes_ && LeadsToWrite(UsesOf(value), nullptr);
}

bool Sharing::IsWrittenInside(const Value* value, const Node& node) const {
  return has_writes_ && LeadsToWrite(UsesOf(value), &node);
}

bool Sharing::CanCopyOperand(const Node& place, size_t index) const {
  const Value* value = place.operand(index).value();
  if (value == nullptr || !IsWrittenFrom(value, place)) return true;
  const auto pending = std::ranges::count_if(
      UsesOf(value), [&](auto& use) { return IsPending(value, use, place); });
  return !IsFromOutside(value) && pending == 1 &&
         LiveAliases(value, place).size() == 1;
}

bool Sharing::CanCopyResult(const Value* result) const {
  const auto& nodes = result->region().nodes();
  const auto next = std::find_if(
      std::next(std::ranges::find(nodes, result->node())), nodes.end(),
      [&](const Node* node) { return spans_.contains(node); });
  return !IsWrittenFrom(result, **next) ||
         (!IsFromOutside(result) &&
          LiveAliases(result, **next) == std::vector{result});
}

}  // namespace wick::fx
