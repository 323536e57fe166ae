#include "passes/graph/dce/dce.h"

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_set.h"
#include "ir/effects.h"
#include "ir/region_edits.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Value;

// The nodes whose operands become the results of an `if` or a `loop`. After a
// raise, they may have none.
template <typename AnyNode>
std::array<AnyNode*, 2> SourcesOf(AnyNode& node) {
  return {node.kind() == NodeKind::kLoop ? &node : &node.region(0).yield(),
          &node.region(1).yield()};
}

// What the effects and the results of a function depend on. Counting uses would
// not do: a value that a loop carries may feed nothing but itself.
class Liveness {
 public:
  explicit Liveness(const ir::Function& function) {
    for (const Node* node : ir::CollectPreOrder(function.body())) {
      if (node->kind() != NodeKind::kYield &&
          !ir::EffectsOf(*node).IsRemovable()) {
        NeedNode(node);
      }
    }
    Need(function.body().yield().operands());
    while (!pending_.empty()) {
      const Value* value = pending_.back();
      pending_.pop_back();
      Trace(*value);
    }
  }

  bool IsLive(const Node& node) const { return nodes_.contains(&node); }

  // For each result of an `if` or a `loop`, whether it has to be handed on.
  std::vector<bool> LiveResults(const Node& node) const {
    std::vector<bool> live;
    for (const Value* result : node.results()) {
      live.push_back(values_.contains(result));
    }
    return live;
  }

 private:
  void Need(const ir::Operand& operand) {
    operand.ForEachValue([&](Value* value) {
      if (values_.insert(value).second) pending_.push_back(value);
    });
  }

  void NeedNode(const Node* node) {
    for (; node != nullptr && nodes_.insert(node).second;
         node = node->parent().owner()) {
      const bool is_loop = node->kind() == NodeKind::kLoop;
      Need((is_loop ? node->region(0).yield() : *node).operands());
    }
  }

  void Trace(const Value& value) {
    const Node* node = value.node();
    if (node == nullptr) {
      // What a loop carries is also its result.
      const ir::Region& head = value.region();
      if (head.owner() == nullptr) return;
      return Need(head.owner()->result(IndexIn(head.arguments(), value)));
    }
    NeedNode(node);
    if (node->regions().empty()) return;
    const size_t index = IndexIn(node->results(), value);
    for (const Node* source : SourcesOf(*node)) {
      if (!source->operands().empty()) Need(source->operand(index));
    }
  }

  static size_t IndexIn(const std::vector<Value*>& values, const Value& value) {
    return std::ranges::find(values, &value) - values.begin();
  }

  absl::flat_hash_set<const Node*> nodes_;
  absl::flat_hash_set<const Value*> values_;
  std::vector<const Value*> pending_;
};

bool Sweep(ir::Function& function) {
  const Liveness liveness(function);
  std::vector<Node*> dead;
  std::vector<std::pair<Node*, std::vector<bool>>> too_wide;
  for (Node* node : ir::CollectPostOrder(function.body())) {
    if (node->kind() == NodeKind::kYield) continue;
    if (!liveness.IsLive(*node)) {
      dead.push_back(node);
      node->set_operands({});
      for (const auto& region : node->regions()) {
        region->yield().set_operands({});
      }
      continue;
    }
    if (node->regions().empty()) continue;
    std::vector<bool> live = liveness.LiveResults(*node);
    if (std::ranges::count(live, false) == 0) continue;
    for (Node* source : SourcesOf(*node)) {
      for (size_t i = 0; i < source->operands().size(); ++i) {
        if (!live[i]) source->set_operand(i, ir::Operand());
      }
    }
    too_wide.emplace_back(node, std::move(live));
  }
  for (Node* node : dead) node->Erase();
  for (const auto& [node, live] : too_wide) ir::KeepResults(*node, live);
  return !dead.empty() || !too_wide.empty();
}

bool RemoveUnusedWeights(ir::Program& program, bool keep_keyed) {
  absl::flat_hash_set<std::string> used;
  for (const auto& function : program.functions) {
    for (const ir::Node* node : ir::CollectPreOrder(function->body())) {
      if (node->kind() == ir::NodeKind::kParam) used.insert(node->name());
    }
  }
  for (const auto& [name, state] : program.states) {
    if (state.initial_weight) used.insert(*state.initial_weight);
  }
  for (const ir::WeightKey& key : program.keys) {
    if (keep_keyed) used.insert(key.weight);
  }
  std::erase_if(program.keys,
                [&](const auto& key) { return !used.contains(key.weight); });
  return std::erase_if(program.weights, [&](const auto& entry) {
           return !used.contains(entry.first);
         }) > 0;
}

}  // namespace

absl::StatusOr<bool> Dce(ir::Program& program, const DceOptions& options) {
  bool changed = false;
  for (const auto& function : program.functions) changed |= Sweep(*function);
  changed |= RemoveUnusedWeights(
      program, !program.frozen || options.keep_unused_weights());
  return changed;
}

WICK_REGISTER_GRAPH_PASS("dce", Dce, "Removes unused nodes and weights.");

}  // namespace wick
