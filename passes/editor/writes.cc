#include "passes/editor/writes.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "ir/alias_analysis.h"
#include "ir/effects.h"
#include "ir/operators.h"
#include "ir/region_edits.h"
#include "passes/editor/places.h"

namespace wick::editing {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Value;

// The values that may share memory, and the order in which nodes run.
class Sharing {
 public:
  Sharing(const std::vector<Node*>& nodes, const NodeSet& leaving)
      : leaving_(leaving) {
    for (const Node* node : nodes) {
      order_.emplace(node, order_.size());
      auto link = [&](const Value* from, const Value* to) {
        // Those who read such a result will read its replacement.
        if (leaving.contains(from->node()) && !leaving.contains(node)) return;
        links_[from].push_back(to);
        links_[to].push_back(from);
      };
      if (!node->regions().empty()) ir::ForEachHandOver(*node, link);
      const ir::Effects effects = ir::EffectsOf(*node);
      if (effects.is_opaque) continue;
      for (const Value* source : effects.aliased) {
        for (const Value* result : node->results()) link(source, result);
      }
    }
  }

  bool IsObserved(const Value* written, const Node& writer) {
    std::vector<const Value*> pending = {written};
    absl::flat_hash_set<const Value*> seen = {written};
    while (!pending.empty()) {
      const Value* value = pending.back();
      pending.pop_back();
      if (!leaving_.contains(value->node()) && IsReadAfter(*value, writer))
        return true;
      for (const Value* next : links_[value]) {
        if (seen.insert(next).second) pending.push_back(next);
      }
    }
    return false;
  }

 private:
  bool IsReadAfter(const Value& value, const Node& writer) const {
    if (value.node() ? value.node()->kind() == NodeKind::kReadState
                     : value.region().owner() == nullptr) {
      return true;
    }
    for (const Node* outer = writer.parent().owner(); outer != nullptr;
         outer = outer->parent().owner()) {
      if (outer->kind() == NodeKind::kLoop && !leaving_.contains(outer) &&
          !ir::IsDefinedInside(value, *outer)) {
        return true;
      }
    }
    return std::ranges::any_of(value.users(), [&](const Node* user) {
      return !leaving_.contains(user) && !IsBookkeeping(*user) &&
             order_.at(user) > order_.at(&writer);
    });
  }

  const NodeSet& leaving_;
  absl::flat_hash_map<const Node*, size_t> order_;
  absl::flat_hash_map<const Value*, std::vector<const Value*>> links_;
};

// Whether the node's results are, or may be, its first operand's memory.
bool HandsOnMemory(const Node& node) {
  if (node.operands().empty() || node.operand(0).value() == nullptr)
    return false;
  if (node.primitive()) return node.primitive() >= ir::Primitive::kList;
  const ir::Effects effects = ir::EffectsOf(node);
  return !effects.is_opaque &&
         effects.aliased == std::vector{node.operand(0).value()};
}

}  // namespace

std::vector<Value*> WrittenBy(const Node& node) {
  if (node.kind() != NodeKind::kOperator) return {};
  const ir::Effects effects = ir::EffectsOf(node);
  const ir::OperatorSchema* schema = ir::FindOperator(node.name());
  if (!effects.is_opaque || schema == nullptr) return effects.written;
  std::vector<Value*> written;
  for (const auto& argument : schema->arguments) {
    if (!argument.is_written) continue;
    ir::ArgumentOf(node, argument.name).ForEachValue([&](Value* value) {
      written.push_back(value);
    });
  }
  return written;
}

const Node* FindObservedWrite(const ir::Function& function,
                              const NodeSet& leaving) {
  auto writes = [](const Node* node) { return !WrittenBy(*node).empty(); };
  if (std::ranges::none_of(leaving, writes)) return nullptr;
  const std::vector<Node*> nodes = ir::CollectPreOrder(function.body());
  Sharing sharing(nodes, leaving);
  for (const Node* node : nodes) {
    if (!leaving.contains(node)) continue;
    for (const Value* written : WrittenBy(*node)) {
      if (sharing.IsObserved(written, *node)) return node;
    }
  }
  return nullptr;
}

std::vector<const Node*> FindWritesToWeights(const ir::Program& program) {
  std::vector<const Node*> writers;
  absl::flat_hash_set<const Value*> weights;
  auto is_weight = [&](const Value* value) { return weights.contains(value); };
  for (const auto& function : program.functions) {
    for (const Node* node : ir::CollectPostOrder(function->body())) {
      bool reads_one = false;
      node->ForEachInput([&](Value* input) { reads_one |= is_weight(input); });
      if (node->kind() == NodeKind::kParam ||
          (reads_one && HandsOnMemory(*node) &&
           is_weight(node->operand(0).value()))) {
        weights.insert(node->results().begin(), node->results().end());
      }
      if (!node->regions().empty()) {
        ir::ForEachHandOver(*node, [&](const Value* from, const Value* to) {
          if (is_weight(from)) weights.insert(to);
        });
      }
      if (reads_one && std::ranges::any_of(WrittenBy(*node), is_weight))
        writers.push_back(node);
    }
  }
  return writers;
}

}  // namespace wick::editing
