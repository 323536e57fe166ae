#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "frontend/fx/builder.h"
#include "frontend/fx/closures.h"
#include "frontend/fx/sharing.h"
#include "frontend/fx/stages.h"
#include "ir/gradient_operators.h"
#include "ir/operators.h"

namespace wick::fx {
namespace {

using ir::Node;
using ir::Operand;
using ir::Value;
using Grad = ir::Mode::Grad;

bool CanHaveGradient(const Value* value) {
  const ir::DType dtype = value->type().dtype();
  return value->type().is_tensor() &&
         (ir::IsFloatingPoint(dtype) || dtype >= ir::DType::kC32);
}

Grad ModeOf(const Value* value) {
  return value->node() ? value->node()->mode.grad : Grad::kInherit;
}

// The results of a node that `backward` must not get past.
struct Barrier {
  struct Result {
    Value* value;
    bool can_copy;
  };
  Node* node;
  std::vector<Value*> sources;
  std::vector<Result> results;
};

// PyTorch's `while_loop` drops some gradients, and takes a loop that never ran
// to have run once. For those of a `cond` it traces both sides as soon as it is
// called, and later runs one a second time. A test on numbers may be what keeps
// a side from sizes on which it fails.
bool StopsGradients(const Node* node) {
  if (node->kind() != ir::NodeKind::kIf) {
    return node->kind() == ir::NodeKind::kLoop ||
           node->mode.grad == Grad::kCustomBackward ||
           DeclaredEffectsOf(*node).draws_random;
  }
  const Node* test = node->operand(0).value()->node();
  const auto agree = [](const Operand& a, const Operand& b) {
    return a.value()->type().SameTensorAs(b.value()->type());
  };
  return test == nullptr || test->IsOperator("aten.scalar_tensor.default") ||
         !std::ranges::equal(node->region(0).yield().operands(),
                             node->region(1).yield().operands(), agree);
}

Barrier BarrierForRegions(Node& node, const Sharing& sharing) {
  std::vector<Value*> sources = CapturedBy(node), written = sources;
  std::erase_if(written, [&](const Value* value) {
    return !sharing.IsWrittenInside(value, node);
  });
  if (written.empty() && !StopsGradients(&node) &&
      std::ranges::none_of(NodesInside(node), StopsGradients)) {
    return {};
  }
  node.ForEachInput([&](Value* start) {
    if (std::ranges::count(sources, start) == 0) sources.push_back(start);
  });
  Barrier barrier{&node, std::move(sources), {}};
  for (Value* result : node.results()) {
    if (CanHaveGradient(result) && result->is_used())
      barrier.results.push_back({result, sharing.CanCopyResult(result)});
  }
  for (Value* value : written) {
    if (CanHaveGradient(value)) barrier.results.push_back({value, false});
  }
  return barrier;
}

// The further tensors whose gradients a node stands in the way of.
using Inputs = absl::flat_hash_map<const Node*, std::vector<Value*>>;

Value* MarkAsCustom(Node& place, Value* tensor) {
  Builder builder(place);
  builder.mode.grad = Grad::kCustomBackward;
  return builder.Same("alias.default", {tensor});
}

void ReplaceBackward(Node& node, Inputs& inputs) {
  const auto& outputs = *node.operand(0).As<Operand::List>();
  const std::vector<int64_t> differentiable = *node.operand(1).AsInts();
  Node* unpack = node.result()->only_user();
  for (size_t i = 0; i < outputs.size(); ++i) {
    Value* output = outputs[i].value();
    if (std::ranges::count(differentiable, static_cast<int64_t>(i)) > 0) {
      output = MarkAsCustom(node, output);
      node.operand(2).ForEachValue(
          [&](Value* input) { inputs[output->node()].push_back(input); });
    }
    unpack->result(i)->ReplaceAllUsesWith(output);
  }
  unpack->Erase();
}

// Takes out wick's operators for autograd, as for a call without gradients.
Inputs RemoveAutogradOperators(ir::Function& function) {
  std::vector<Node*> nodes = ir::CollectPreOrder(function.body());
  std::erase_if(nodes, [](const Node* node) {
    return node->kind() != ir::NodeKind::kOperator;
  });
  Inputs inputs;
  bool all_differ = false;
  for (Node* node : nodes) {
    if (node->IsOperator(ir::kCustomBackward) ||
        node->IsOperator(ir::kMissingBackward)) {
      ReplaceBackward(*node, inputs);
    } else if (node->IsOperator(ir::kRequiresGrad)) {
      node->result()->ReplaceAllUsesWith(Builder(*node).Box(false));
      all_differ = true;
    } else if (node->IsOperator(ir::kRefuseGradient) ||
               node->IsOperator(ir::kSetRequiresGrad)) {
      all_differ = true;
    } else {
      continue;
    }
    node->Erase();
  }
  Node& exit = function.body().yield();
  for (size_t i = 0; all_differ && i < exit.operands().size(); ++i) {
    Value* result = exit.operand(i).value();
    if (result != nullptr && CanHaveGradient(result))
      exit.set_operand(i, MarkAsCustom(exit, result));
  }
  return inputs;
}

// For what leaves the forward of an `autograd.Function`.
Barrier BarrierForCustomBackward(Node& node, std::vector<Value*> inputs,
                                 const Sharing& sharing) {
  Barrier barrier{&node, std::move(inputs), {}};
  for (Value* result : node.results()) {
    const bool leaves = std::ranges::any_of(result->users(), [](Node* user) {
      return user->mode.grad != Grad::kCustomBackward ||
             user->IsOperator("aten.alias.default");
    });
    if (leaves && CanHaveGradient(result))
      barrier.results.push_back({result, sharing.CanCopyResult(result)});
  }
  if (barrier.results.empty()) return {};
  absl::flat_hash_set<const Value*> seen;
  for (std::vector<const Node*> pending = {&node}; !pending.empty();) {
    const Node* next = pending.back();
    pending.pop_back();
    next->ForEachInput([&](Value* input) {
      if (!seen.insert(input).second) return;
      if (ModeOf(input) == Grad::kCustomBackward) {
        pending.push_back(input->node());
      } else {
        barrier.sources.push_back(input);
      }
    });
  }
  return barrier;
}

// A zero that requires a gradient if `tensor` does, whatever its numbers.
Value* ZeroFrom(const Builder& builder, Value* tensor, ir::DType dtype) {
  Value* row = builder.Reshaped("unsqueeze.default", {tensor, 0}, 1);
  return builder.Op("sum.default",
                    {builder.Reshaped("slice.Tensor", {row, 0, 0, 0}), dtype},
                    ir::Type::Tensor(dtype, {}, tensor->type().device()));
}

// Takes a zero from each result that depends on all the sources through
// `aten.copy`, which has no derivative.
void Raise(const Barrier& barrier) {
  const Builder before(*barrier.node);
  const Builder builder = Builder::After(*barrier.node);
  std::vector<std::vector<Node*>> users;
  users.reserve(barrier.results.size());
  for (const auto& result : barrier.results)
    users.push_back(result.value->users());
  Value* zero = nullptr;
  for (Value* source : barrier.sources) {
    if (!CanHaveGradient(source) || barrier.results.empty()) continue;
    Value* own = ZeroFrom(before, source, ir::DType::kF32);
    zero = zero == nullptr ? own : before.Same("add.Tensor", {zero, own});
  }
  for (size_t i = 0; zero != nullptr && i < users.size(); ++i) {
    const auto [value, can_copy] = barrier.results[i];
    const ir::DType dtype = value->type().dtype();
    Value* link = builder.Same("copy.default", {builder.Box(0.0, dtype), zero});
    Value* linked =
        builder.Same(can_copy ? "sub.Tensor" : "sub_.Tensor", {value, link});
    if (can_copy) ReplaceIn(users[i], value, linked);
  }
}

void DetachOperands(Node& node) {
  const ir::OperatorSchema* schema = ir::FindOperator(node.name());
  // It must change the tensor itself, and not an alias.
  if (schema != nullptr && schema->changes_shape_in_place) return;
  std::vector<Value*> inputs;
  node.ForEachInput([&](Value* input) {
    if (CanHaveGradient(input) && ModeOf(input) == Grad::kInherit &&
        std::ranges::count(inputs, input) == 0) {
      inputs.push_back(input);
    }
  });
  for (Value* input : inputs)
    ReplaceIn({&node}, input, Builder(node).Same("detach.default", {input}));
}

// Later nodes get the written tensor itself, which keeps its gradients.
void BypassWrite(Node& node) {
  const ir::Effects effects = DeclaredEffectsOf(node);
  if (effects.written.size() == 1 && effects.aliased == effects.written &&
      node.results().size() == 1 &&
      node.result()->type().SameTensorAs(effects.written[0]->type())) {
    node.result()->ReplaceAllUsesWith(effects.written[0]);
  }
}

}  // namespace

void CutGradients(ir::Function& function) {
  Inputs inputs = RemoveAutogradOperators(function);
  const std::vector<Node*> nodes = ir::CollectPostOrder(function.body());
  for (Node* node : nodes) {
    if (node->mode.grad == Grad::kOff) BypassWrite(*node);
  }
  const Sharing sharing(function);
  std::vector<Barrier> barriers;
  for (Node* node : nodes) {
    if (!node->regions().empty()) {
      barriers.push_back(BarrierForRegions(*node, sharing));
    } else if (node->mode.grad == Grad::kCustomBackward) {
      barriers.push_back(
          BarrierForCustomBackward(*node, inputs[node], sharing));
    }
  }
  std::erase_if(barriers, [](const Barrier& each) { return !each.node; });
  for (Node* node : nodes) {
    if (node->kind() == ir::NodeKind::kOperator &&
        node->mode.grad != Grad::kInherit) {
      DetachOperands(*node);
    }
  }
  // What an earlier barrier replaces must still be in place for a later one.
  for (auto each = barriers.rbegin(); each != barriers.rend(); ++each) {
    Node& node = *each->node;
    const bool is_nested =
        std::any_of(barriers.rbegin(), each, [&](const Barrier& outer) {
          const Node* owner = &node;
          while (owner != nullptr && owner != outer.node)
            owner = owner->parent().owner();
          return owner != nullptr;
        });
    if (is_nested) continue;
    Raise(*each);
    if (node.regions().empty()) continue;
    for (Value* source : each->sources) {
      if (!CanHaveGradient(source)) continue;
      Value* detached = Builder(node).Same("detach.default", {source});
      ReplaceInside(node, source, detached);
      ReplaceIn({&node}, source, detached);
    }
  }
}

}  // namespace wick::fx
