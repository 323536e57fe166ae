#include "runtime/plans.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "c10/core/GradMode.h"
#include "c10/core/RefcountedDeleter.h"
#include "c10/core/impl/LocalDispatchKeySet.h"
#include "ir/operators.h"
#include "runtime/kernels/rules.h"
#include "runtime/plan_frame.h"

namespace wick::runtime {

struct PlanMemory {
  plan::PackedWeights packed;
  plan::ArenaPool arenas;
};

// The lines of one function, and the latest plans from each start.
class Plans {
 public:
  explicit Plans(std::shared_ptr<PlanMemory> memory)
      : memory_(std::move(memory)) {}

  // Returns whether a plan may start there.
  bool Add(const Instruction& instruction, Source::Resolve resolve) {
    using enum plan::Line::Kind;
    const ir::Node& node = *instruction.node;
    plan::Line& line = lines_.emplace_back();
    const plan::KnownRule known = RuleFor(instruction);
    line.kind = known.rule ? kOperator : KindOf(instruction);
    if (line.kind == kStop) return false;
    line.target = instruction.target;
    line.releases = instruction.releases;
    line.results = instruction.results;
    line.rule = known.rule;
    line.node = &node;
    if (line.kind == kOperator) {
      for (const auto& argument : ir::FindOperator(node.name())->arguments) {
        line.operands.push_back(
            SymbolFor(ir::ArgumentOf(node, argument.name), resolve));
      }
    } else if (node.kind() == ir::NodeKind::kLoop && line.target != 0) {
      // A loop's last move, or its jump. Neither has the node's operands.
      for (const Source& source : instruction.operands) {
        line.operands.emplace_back(plan::Slot{source.slot()});
      }
    } else {
      for (size_t i = 0; i < instruction.operands.size(); ++i) {
        line.operands.push_back(SymbolFor(node.operand(i), resolve));
      }
    }
    return known.computes;
  }

  int Run(int start, Stack& frame) const {
    const std::shared_ptr<const plan::Plan> found = Find(start, frame);
    if (!found->steps.empty())
      Execute(*found, tensors_, memory_->arenas, frame);
    return found->next;
  }

 private:
  static plan::KnownRule RuleFor(const Instruction& instruction) {
    const ir::Node& node = *instruction.node;
    if (node.kind() != ir::NodeKind::kOperator || node.mode.autocast) return {};
    plan::KnownRule known = plan::FindRule(node.name());
    if (known.rule != nullptr) {
      const ir::Type& type = node.result()->type();
      known.computes &= type.is_tensor() && type.dtype() == ir::DType::kF32 &&
                        type.device() == "cpu";
    }
    return known;
  }

  static plan::Line::Kind KindOf(const Instruction& instruction) {
    using enum plan::Line::Kind;
    switch (instruction.kind) {
      case Instruction::Kind::kMove:
        return kMove;
      case Instruction::Kind::kJump:
        return kJump;
      case Instruction::Kind::kJumpUnless:
        return kJumpUnless;
      default:
        break;
    }
    const ir::NodeKind kind = instruction.node->kind();
    if (kind == ir::NodeKind::kPrimitive) return kPrimitive;
    return kind == ir::NodeKind::kGuard ? kGuard : kStop;
  }

  plan::Symbol SymbolFor(const ir::Operand& operand, Source::Resolve resolve) {
    if (const auto* items = operand.As<ir::Operand::List>()) {
      plan::Symbol::List symbols;
      for (const ir::Operand& item : *items) {
        symbols.push_back(SymbolFor(item, resolve));
      }
      return symbols;
    }
    if (operand.value() == nullptr) return operand;
    const Source source = resolve(operand.value());
    if (source.constant() == nullptr) return plan::Slot{source.slot()};
    const at::Tensor& tensor =
        tensors_.emplace_back(source.constant()->toTensor());
    const plan::Symbol seen = Describe(tensor);
    const plan::View* view = seen.As<plan::View>();
    if (view != nullptr) {
      pins_.push_back(
          c10::newStorageImplFromRefcountedDataPtr(tensor.storage()));
    }
    const plan::Weight& weight = weights_.emplace_back(
        static_cast<int>(tensors_.size() - 1),
        view ? tensor.const_data_ptr() : nullptr, view ? *view : plan::View());
    return &weight;
  }

  std::shared_ptr<const plan::Plan> Find(int start, const Stack& frame) const {
    constexpr size_t kMostPlans = 32;
    {
      const std::lock_guard lock(mutex_);
      auto& latest = cache_[start];
      const auto found = std::ranges::find_if(
          latest, [&](const auto& each) { return Suits(*each, frame); });
      if (found != latest.end()) {
        std::rotate(latest.begin(), found, found + 1);
        return latest.front();
      }
    }
    auto made = std::make_shared<const plan::Plan>(plan::MakePlan(
        lines_, start, [&](int slot) { return Describe(frame[slot]); },
        memory_->packed));
    const std::lock_guard lock(mutex_);
    auto& latest = cache_[start];
    if (latest.size() == kMostPlans) latest.pop_back();
    latest.insert(latest.begin(), made);
    return made;
  }

  std::shared_ptr<PlanMemory> memory_;
  std::vector<plan::Line> lines_;
  std::deque<plan::Weight> weights_;
  std::vector<at::Tensor> tensors_;  // Those of the weights.
  // A caller who is handed a weight can move it, as `share_memory_` does. These
  // keep its numbers where the plans read them.
  std::vector<c10::Storage> pins_;
  mutable std::mutex mutex_;
  mutable absl::flat_hash_map<int,
                              std::vector<std::shared_ptr<const plan::Plan>>>
      cache_;
};

namespace {

// Where no plan may run, as in a profile, a tuned operator still has its kernel
// and its packed weights: it is a plan of its own, with the stack as its frame.
Operation AsOwnPlan(const Instruction& instruction,
                    const std::shared_ptr<PlanMemory>& memory,
                    Source::Resolve resolve) {
  const std::vector<ir::Operand>& operands = instruction.node->operands();
  auto own = std::make_shared<Plans>(memory);
  own->Add({.kind = instruction.kind, .results = {0}, .node = instruction.node},
           [&](const ir::Value* value) {
             Source source = resolve(value);
             if (source.constant() != nullptr) return source;
             return Source::Slot(
                 std::ranges::find(operands, value, &ir::Operand::value) -
                 operands.begin());
           });
  return [own, fallback = instruction.operation](Stack& stack) {
    return own->Run(0, stack) > 0 ? absl::OkStatus() : fallback(stack);
  };
}

}  // namespace

std::shared_ptr<PlanMemory> NewPlanMemory() {
  return std::make_shared<PlanMemory>();
}

void AddPlans(Code& code, const std::shared_ptr<PlanMemory>& memory,
              Source::Resolve resolve) {
  auto plans = std::make_shared<Plans>(memory);
  for (Instruction& instruction : code.instructions) {
    instruction.may_start_plan = plans->Add(instruction, resolve);
    if (instruction.node->IsOperator(ir::kTunedLinear) ||
        instruction.node->IsOperator(ir::kTunedConvolution)) {
      instruction.operation = AsOwnPlan(instruction, memory, resolve);
    }
  }
  code.plans = std::move(plans);
}

bool CanRunPlans() {
  const c10::DispatchKeySet included =
      c10::impl::tls_local_dispatch_key_set().included_;
  return !c10::GradMode::is_enabled() &&
         (included | c10::default_included_set) == c10::default_included_set;
}

int RunPlan(const Plans& plans, int start, Stack& frame) {
  return plans.Run(start, frame);
}

}  // namespace wick::runtime
