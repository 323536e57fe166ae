#include "frontend/capture/tidy.h"

#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "frontend/capture/node_comparison.h"
#include "ir/effects.h"
#include "ir/module_calls.h"

namespace wick::capture {
namespace {

using ir::Node;
using ir::NodeKind;

void RemoveUnusedQuestions(ir::Function& function) {
  // Another module in the place of one may use what it was passed.
  absl::flat_hash_set<const Node*> passed;
  for (const ir::ModuleCall& call : function.calls) {
    for (const ir::WeakValue& leaf : call.leaves) {
      if (call.parent && leaf.get()) passed.insert(leaf.get()->node());
    }
  }
  const std::vector<Node*> nodes = ir::CollectPostOrder(function.body());
  for (Node* node : std::views::reverse(nodes)) {
    const bool is_empty_branch =
        node->kind() == NodeKind::kIf &&
        node->region(0).nodes().size() + node->region(1).nodes().size() == 2;
    if ((node->primitive() || node->kind() == NodeKind::kParam ||
         node->kind() == NodeKind::kReadState || is_empty_branch) &&
        !node->HasUsedResults() && !passed.contains(node) &&
        // Capture unwraps only what it knows to be there.
        (ir::EffectsOf(*node).IsRemovable() ||
         node->primitive() == ir::Primitive::kUnwrap)) {
      node->Erase();
    }
  }
}

// Whether it forks on the form of the state. Other forks must stay, since their
// sides' types may rest on the condition.
bool AsksTheState(const Node& fork) {
  const ir::Value* condition = fork.operand(0).value();
  const Node* test = condition ? condition->node() : nullptr;
  if (test == nullptr || test->primitive() != ir::Primitive::kEq) return false;
  const ir::Value* asked = test->operand(0).value();
  return asked && asked->node() &&
         asked->node()->kind() == NodeKind::kReadState &&
         asked->node()->name().starts_with('#');
}

// For attributes that the model writes and never reads.
bool RemoveIdleForks(ir::Function& function) {
  bool changed = false;
  for (Node* node : ir::CollectPostOrder(function.body())) {
    if (node->kind() != NodeKind::kIf || !AsksTheState(*node) ||
        node->region(0).always_raises() ||
        !NodeComparison().Same(node->region(0), node->region(1))) {
      continue;
    }
    ir::Region& kept = node->region(0);
    while (kept.nodes().size() > 1) kept.nodes().front()->MoveBefore(*node);
    for (size_t i = 0; i < node->results().size(); ++i)
      node->result(i)->ReplaceAllUsesWith(kept.yield().operand(i));
    node->Erase();
    changed = true;
  }
  return changed;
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

// Whether two paths through one call have not been joined by its end.
bool EndUnlike(const ir::ModuleCall& a, const ir::ModuleCall& b) {
  // A leaf is gone if it was inside a branch that both paths had in common.
  auto agree = [](const ir::WeakValue& ours, const ir::WeakValue& theirs) {
    return !ours.get() || !theirs.get() || ours.get() == theirs.get();
  };
  return a.parent != nullptr &&
         !a.metadata.contains(ir::call_note::kUnfinished) &&
         (a.result != b.result ||
          !std::ranges::equal(a.leaves, b.leaves, agree));
}

void RemoveRepeatedCalls(ir::Function& function, const CallAliases& aliases) {
  using ir::ModuleCall;
  auto resolve = [&](const ModuleCall* call) {
    for (auto found = aliases.find(call);
         found != aliases.end() && found->second; found = aliases.find(call)) {
      call = found->second;
    }
    return call;
  };
  const std::vector<Node*> nodes = ir::CollectPreOrder(function.body());
  absl::flat_hash_set<const ModuleCall*> needed;
  auto need = [&](const ModuleCall* call) {
    while ((call = resolve(call)) != nullptr && needed.insert(call).second)
      call = call->parent;
  };
  for (const Node* node : nodes) need(node->origin.call);
  for (const ModuleCall& call : function.calls) {
    // One with no nodes may be of a path that is gone, along with its values.
    if (!aliases.contains(&call) &&
        std::ranges::all_of(call.leaves, &ir::WeakValue::get))
      need(&call);
  }
  std::deque<ModuleCall> kept;
  absl::flat_hash_map<const ModuleCall*, ModuleCall*> moved = {
      {nullptr, nullptr}};
  absl::flat_hash_map<std::string, int> counts;
  // A parent that stands for a later record must still come before its
  // children.
  auto keep = [&](auto& again, const ModuleCall* call) -> ModuleCall* {
    call = resolve(call);
    if (const auto found = moved.find(call); found != moved.end())
      return found->second;
    const ModuleCall* parent = again(again, call->parent);
    ModuleCall& copy = kept.emplace_back(*call);
    copy.parent = parent;
    copy.index = counts[copy.path]++;
    return moved[call] = &copy;
  };
  for (const ModuleCall& call : function.calls) {
    if (needed.contains(&call)) keep(keep, &call);
  }
  // What holds of a merged call must have held on each of its paths.
  for (const ModuleCall& call : function.calls) {
    const auto merged = moved.find(resolve(&call));
    if (merged == moved.end()) continue;
    ir::Metadata& notes = merged->second->metadata;
    if (!call.metadata.contains(ir::call_note::kAnySizes))
      notes.erase(ir::call_note::kAnySizes);
    if (!call.metadata.contains(ir::call_note::kUnfinished) &&
        notes.erase(ir::call_note::kUnfinished) > 0) {
      merged->second->result = call.result;
      merged->second->leaves = call.leaves;
    }
    if (EndUnlike(call, *merged->second)) notes[ir::call_note::kFused] = true;
  }
  for (Node* node : nodes) node->origin.call = keep(keep, node->origin.call);
  function.calls = std::move(kept);
}

}  // namespace

void Tidy(ir::Function& function, const CallAliases& aliases) {
  RemoveUnusedQuestions(function);
  if (RemoveIdleForks(function)) RemoveUnusedQuestions(function);
  HoistGuards(function);
  RemoveRepeatedCalls(function, aliases);
}

}  // namespace wick::capture
