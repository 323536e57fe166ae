#include "passes/graph/cse/cse.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "ir/effects.h"
#include "ir/module_calls.h"
#include "ir/region_edits.h"
#include "ir/rewriter.h"
#include "ir/user_metadata.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::Node;
using ir::NodeKind;

bool IsKnownInt(const Node& node) {
  return node.primitive() && node.results().size() == 1 &&
         node.result()->type().int_value().is_known() &&
         ir::EffectsOf(node).IsRemovable();
}

// Nodes with equal keys compute the same, unless memory is written between
// them. Empty for a node that has to run each time.
std::string KeyOf(const Node& node) {
  if (node.kind() == NodeKind::kParam) return "param " + node.name();
  // Such as a placeholder: it computes nothing, whatever its type says.
  if (node.primitive() && node.operands().empty()) return "";
  if (IsKnownInt(node)) return node.result()->type().ToString();
  // A primitive's only effect is a check, which its twin has made.
  if (node.kind() != NodeKind::kPrimitive &&
      (node.kind() != NodeKind::kOperator ||
       !ir::EffectsOf(node).IsRemovable())) {
    return "";
  }
  auto address = [](const ir::Value* value) {
    return absl::StrCat("%", reinterpret_cast<uintptr_t>(value));
  };
  return absl::StrCat(node.name(),
                      ir::Operand(node.operands()).ToString(address),
                      node.results().size());
}

class Merger {
 public:
  explicit Merger(ir::Rewriter& rewriter) : rewriter_(rewriter) {}

  bool Run() {
    Shadowed shadowed;
    Visit(rewriter_.function().body(), shadowed);
    return changed_;
  }

 private:
  // The keys that a region has made available, and what each gave before.
  using Shadowed = std::vector<std::pair<std::string, Node*>>;

  bool CanReuse(const Node& earlier, const Node& node) const {
    if (node.kind() == NodeKind::kParam || IsKnownInt(node)) return true;
    const ir::AliasAnalysis& aliases = rewriter_.aliases();
    bool same = earlier.mode == node.mode;
    node.ForEachInput([&](ir::Value* input) {
      same &= !aliases.IsWrittenBetween(input, earlier, node);
    });
    for (size_t i = 0; i < node.results().size(); ++i) {
      same &= node.result(i)->type().Accepts(earlier.result(i)->type()) &&
              ir::CanReplace(rewriter_.program(), *node.result(i),
                             earlier.result(i)) &&
              (!node.result(i)->type().holds_tensors() ||
               aliases.CanShareMemory(earlier.result(i), node.result(i)));
    }
    return same;
  }

  void VisitInside(const Node& node) {
    Shadowed shadowed;
    for (const auto& region : node.regions()) {
      Visit(*region, shadowed);
      // A loop's body sees the values of its head.
      if (node.kind() == NodeKind::kIf) Restore(shadowed);
    }
    Restore(shadowed);
  }

  void Restore(Shadowed& shadowed) {
    for (; !shadowed.empty(); shadowed.pop_back()) {
      available_[shadowed.back().first] = shadowed.back().second;
    }
  }

  void Visit(ir::Region& region, Shadowed& shadowed) {
    for (Node* node :
         std::vector(region.nodes().begin(), region.nodes().end())) {
      VisitInside(*node);
      std::string key = KeyOf(*node);
      if (key.empty()) continue;
      // Nodes that a user has marked differently stay apart.
      for (const auto& [name, value] : ir::UserMetadataIn(node->metadata))
        absl::StrAppend(&key, ir::Quote(name), value.ToString());
      Node*& earlier = available_[key];
      if (earlier == nullptr || !CanReuse(*earlier, *node)) {
        shadowed.emplace_back(std::move(key), std::exchange(earlier, node));
        continue;
      }
      if (node->kind() != NodeKind::kParam && !IsKnownInt(*node))
        ir::NoteFusion(*earlier, *node);
      for (size_t i = 0; i < node->results().size(); ++i) {
        rewriter_.Replace(node->result(i), earlier->result(i));
      }
      node->Erase();
      changed_ = true;
    }
  }

  ir::Rewriter& rewriter_;
  absl::flat_hash_map<std::string, Node*> available_;
  bool changed_ = false;
};

}  // namespace

absl::StatusOr<bool> Cse(ir::Program& program) {
  return ir::RewriteFunctions(
      program, [](ir::Rewriter& rewriter) { return Merger(rewriter).Run(); });
}

WICK_REGISTER_GRAPH_PASS("cse", Cse,
                         "Reuses the results of earlier equal nodes.");

}  // namespace wick
