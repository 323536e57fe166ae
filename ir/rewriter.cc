#include "ir/rewriter.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/effects.h"
#include "ir/operators.h"

namespace wick::ir {
namespace {

using Edges = absl::flat_hash_map<const Value*, std::vector<const Value*>>;

// Calls `visit(from, to)` where the strides of `to` may follow those of `from`.
void ForEachStrideFlow(const Node& node,
                       absl::FunctionRef<void(Value*, Value*)> visit) {
  if (!node.regions().empty()) return ForEachHandOver(node, visit);
  if (node.IsOperator("aten.contiguous.default") ||
      node.IsOperator(kTunedLinear) || node.IsOperator(kTunedConvolution)) {
    return;
  }
  const Effects effects = EffectsOf(node);
  const bool in_place = !effects.written.empty() && !effects.aliased.empty();
  for (Value* result : node.results()) {
    if (!result->type().holds_tensors()) continue;
    node.ForEachInput([&](Value* input) {
      if (!in_place || std::ranges::count(effects.aliased, input) > 0) {
        visit(input, result);
      }
    });
  }
}

absl::flat_hash_set<const Value*> Reachable(std::vector<const Value*> pending,
                                            Edges& edges) {
  absl::flat_hash_set<const Value*> reached;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (value == nullptr || !value->type().holds_tensors() ||
        !reached.insert(value).second) {
      continue;
    }
    pending.insert(pending.end(), edges[value].begin(), edges[value].end());
  }
  return reached;
}

bool MayBeCalled(const Program& program, const Function& callee) {
  if (std::ranges::count(program.methods, callee.name(), &Method::function) ==
      0)
    return true;
  return std::ranges::any_of(program.functions, [&](const auto& function) {
    return std::ranges::any_of(CollectPreOrder(function->body()),
                               [&](const Node* node) {
                                 return node->kind() == NodeKind::kCall &&
                                        node->name() == callee.name();
                               });
  });
}

}  // namespace

Rewriter::Rewriter(Program& program, Function& function)
    : program_(program), function_(function), aliases_(function) {
  for (const Node* node : CollectPreOrder(function.body())) NoteIfFixed(*node);
}

void Rewriter::NoteIfFixed(const Node& node) {
  bool fixed =
      node.kind() == NodeKind::kParam ||
      (node.kind() == NodeKind::kOperator &&
       std::ranges::all_of(node.operands(),
                           [&](auto& input) { return IsFixed(input); }) &&
       EffectsOf(node).IsRemovable());
  for (const Value* result : node.results()) {
    if (fixed && !aliases_.IsWritten(result)) {
      fixed_.insert(result);
    } else {
      fixed_.erase(result);  // An erased value may have had this address.
    }
  }
}

Value* Rewriter::Add(Node& place, NodeKind kind, std::string name,
                     std::vector<Operand> operands, Type result) {
  Node* node = place.InsertBefore(kind, std::move(name), std::move(operands));
  node->origin = place.origin;
  node->metadata = place.metadata;
  if (kind == NodeKind::kOperator) node->mode = place.mode;
  Value* value = node->AddResult(std::move(result));
  aliases_.AddNodeAt(*node, place);
  NoteIfFixed(*node);
  if (strides_matter_) strides_matter_->erase(value);
  return value;
}

Value* Rewriter::Emit(Node& place, std::string_view op,
                      std::vector<Operand> operands, Type result) {
  return Add(place, NodeKind::kOperator, std::string(op), std::move(operands),
             std::move(result));
}

Value* Rewriter::EmitParam(Node& place, const std::string& weight) {
  return Add(place, NodeKind::kParam, weight, {},
             program_.weights.at(weight).type);
}

void Rewriter::Replace(Value* value, const Operand& replacement) {
  replacement.ForEachValue([&](Value* heir) {
    aliases_.Merge(value, heir);
    if (strides_matter_ && strides_matter_->contains(value)) {
      strides_matter_->insert(heir);
    }
  });
  value->ReplaceAllUsesWith(replacement);
}

void Rewriter::ReplaceAndErase(Node& node, const Operand& replacement) {
  Replace(node.result(), replacement);
  node.Erase();
}

const Weight* Rewriter::WeightOf(const Operand& operand) const {
  const Node* node = operand.value() ? operand.value()->node() : nullptr;
  if (!node || node->kind() != NodeKind::kParam || !IsFixed(operand)) {
    return nullptr;
  }
  return &program_.weights.at(node->name());
}

bool Rewriter::IsFixed(const Operand& operand) const {
  bool fixed = true;
  operand.ForEachValue([&](Value* value) { fixed &= fixed_.contains(value); });
  return fixed;
}

// Unless something is written later, a copy serves as well as a view.
bool Rewriter::CanBecomeReshape(const Node& node) const {
  return (node.IsOperator("aten.view.default") ||
          node.IsOperator("aten._unsafe_view.default") ||
          node.IsOperator("aten.view_as.default")) &&
         !aliases_.IsWrittenAfter(node.result(), node);
}

void Rewriter::FindStrideDependence() {
  std::vector<const Value*> observed;
  Edges sources;
  for (const Node* node : CollectPreOrder(function_.body())) {
    ForEachStrideFlow(
        *node, [&](Value* from, Value* to) { sources[to].push_back(from); });
    const Effects effects = EffectsOf(*node);
    if (effects.sees_strides && !CanBecomeReshape(*node)) {
      node->ForEachInput([&](Value* input) { observed.push_back(input); });
    }
    for (const Value* source : effects.aliased) {
      if (effects.may_copy && aliases_.IsWrittenAfter(source, *node)) {
        observed.push_back(source);
      }
    }
  }
  const bool is_called = MayBeCalled(program_, function_);
  function_.body().yield().ForEachInput([&](Value* result) {
    if (is_called || !result->type().is_tensor()) observed.push_back(result);
  });
  strides_matter_ = Reachable(std::move(observed), sources);
}

bool Rewriter::CanChangeStrides(const Value* value) {
  if (!strides_matter_) FindStrideDependence();
  return !strides_matter_->contains(value);
}

void Rewriter::ChangeStrides(Value* value) { restrided_.emplace_back(value); }

void Rewriter::Finish() {
  if (restrided_.empty()) return;
  const std::vector<Node*> nodes = CollectPreOrder(function_.body());
  Edges followers;
  for (const Node* node : nodes) {
    ForEachStrideFlow(
        *node, [&](Value* from, Value* to) { followers[from].push_back(to); });
  }
  std::vector<const Value*> roots;
  for (const WeakValue& value : std::exchange(restrided_, {})) {
    roots.push_back(value.get());
  }
  const auto changed = Reachable(std::move(roots), followers);
  for (Node* node : nodes) {
    if (CanBecomeReshape(*node) && changed.contains(node->operand(0).value())) {
      node->set_name(node->IsOperator("aten.view_as.default")
                         ? "aten.reshape_as.default"
                         : "aten.reshape.default");
    }
  }
  // Callers, above all in C++, may read a result's memory as it lies.
  Node& exit = function_.body().yield();
  absl::flat_hash_map<const Value*, Value*> dense;
  for (size_t i = 0; i < exit.operands().size(); ++i) {
    exit.set_operand(i, exit.operand(i).MapValues([&](Value* result) {
      if (!changed.contains(result) || result->type().rank() == 0)
        return result;
      Value*& copy = dense[result];
      if (copy == nullptr) {
        copy = Emit(exit, "aten.contiguous.default", {result}, result->type());
        // It is no part of the module that has made the result.
        if (result->node())
          copy->node()->origin.location = result->node()->origin.location;
      }
      return copy;
    }));
  }
}

bool RewriteFunctions(Program& program,
                      absl::FunctionRef<bool(Rewriter&)> rewrite) {
  bool changed = false;
  for (const auto& function : program.functions) {
    Rewriter rewriter(program, *function);
    changed |= rewrite(rewriter);
    rewriter.Finish();
  }
  return changed;
}

bool RewriteNodes(Program& program,
                  absl::FunctionRef<bool(Rewriter&, Node&)> rewrite) {
  return RewriteFunctions(program, [&](Rewriter& rewriter) {
    bool changed = false;
    for (Node* node : CollectPostOrder(rewriter.function().body())) {
      changed |= rewrite(rewriter, *node);
    }
    return changed;
  });
}

}  // namespace wick::ir
