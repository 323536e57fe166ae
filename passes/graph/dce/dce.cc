#include "passes/graph/dce/dce.h"

#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "ir/effects.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

// Returns whether any node that is left has an effect.
bool Sweep(ir::Region& region, bool& changed) {
  bool has_effects = false;
  const std::vector<ir::Node*> nodes(region.nodes().begin(),
                                     std::prev(region.nodes().end()));
  for (ir::Node* node : std::views::reverse(nodes)) {
    bool must_stay = !ir::EffectsOf(*node).IsRemovable();
    for (const auto& inner : std::views::reverse(node->regions())) {
      must_stay |= Sweep(*inner, changed);
    }
    has_effects |= must_stay;
    if (must_stay || node->HasUsedResults()) continue;
    node->Erase();
    changed = true;
  }
  return has_effects;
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
  for (const auto& function : program.functions)
    Sweep(function->body(), changed);
  changed |= RemoveUnusedWeights(
      program, !program.frozen || options.keep_unused_weights());
  return changed;
}

WICK_REGISTER_GRAPH_PASS("dce", Dce, "Removes unused nodes and weights.");

}  // namespace wick
