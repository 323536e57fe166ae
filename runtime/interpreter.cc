#include "runtime/interpreter.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "runtime/observer.h"
#include "runtime/plans.h"
#include "runtime/stopping.h"

namespace wick::runtime {
namespace {

constexpr int kMaxCallDepth = 1000;

thread_local Observer* waiting_observer = nullptr;

// Tells of an instruction that has fetched its operands, in terms of nodes and
// regions.
void ReportStart(const Instruction& instruction, const Stack& operands,
                 Observer& observer) {
  using enum Instruction::Kind;
  const ir::Node& node = *instruction.node;
  if (node.kind() == ir::NodeKind::kYield) {
    const ir::Node* owner = node.parent().owner();
    if (owner == nullptr) return;
    if (owner->kind() == ir::NodeKind::kIf) {
      observer.End(*owner, operands);
    } else if (instruction.kind == kMove) {
      observer.Enter(owner->region(0), operands);
    } else if (operands[0].toBool()) {
      observer.Enter(owner->region(1), {});
    }
  } else if (node.regions().empty()) {
    observer.Begin(node, operands);
  } else if (instruction.kind == kJumpUnless) {
    observer.Begin(node, operands);
    observer.Enter(node.region(operands[0].toBool() ? 0 : 1), {});
  } else if (instruction.kind == kMove && node.kind() == ir::NodeKind::kLoop) {
    // A loop starts and ends with a move. Only the last has a target.
    if (instruction.target != 0) {
      observer.End(node, operands);
    } else {
      observer.Begin(node, operands);
      observer.Enter(node.region(0), operands);
    }
  }
}

// A yield has no line of its own, but the loop around it has.
const ir::Origin& PlaceOf(const ir::Node& node) {
  const ir::Node* owner = node.parent().owner();
  return node.origin.location || owner == nullptr ? node.origin
                                                  : PlaceOf(*owner);
}

struct Interpreter {
  // Replaces the arguments on the stack with the results.
  template <bool kIsObserved>
  absl::Status Run(const Code& code, int depth) {
    if (depth > kMaxCallDepth) {
      return absl::ResourceExhaustedError(ir::Diagnostic(
          absl::StrCat("calls nest more than ", kMaxCallDepth, " deep"),
          current->origin, "", ""));
    }
    if constexpr (kIsObserved) {
      observer->Enter(code.instructions.back().node->parent(), stack);
    }
    Stack frame(code.slot_count);
    std::ranges::move(stack, frame.begin());
    // Whoever observes must see each value.
    const bool has_plans = !kIsObserved && code.plans && CanRunPlans();
    for (int next = 0;;) {
      if (has_plans && code.instructions[next].may_start_plan) {
        current = code.instructions[next].node;
        next = RunPlan(*code.plans, next, frame);
      }
      const Instruction& instruction = code.instructions[next++];
      current = instruction.node;
      if (stop != nullptr && MayStopAt(instruction)) stop->ThrowToStop();
      stack.clear();
      for (const Source& operand : instruction.operands) {
        stack.push_back(operand.Fetch(frame));
      }
      for (int slot : instruction.releases) frame[slot] = c10::IValue();
      if constexpr (kIsObserved) ReportStart(instruction, stack, *observer);
      switch (instruction.kind) {
        using enum Instruction::Kind;
        case kApply:
          WICK_RETURN_IF_ERROR(instruction.operation(stack));
          break;
        case kMove:
          break;
        case kJump:
          next = instruction.target;
          break;
        case kJumpUnless:
          if (!stack[0].toBool()) next = instruction.target;
          break;
        case kCall:
          WICK_RETURN_IF_ERROR(Call<kIsObserved>(instruction, depth));
          break;
        case kAskForWeight: {
          WICK_ASSIGN_OR_RETURN(stack.emplace_back(),
                                surroundings->Weight(*current));
          break;
        }
        case kReadState:
          stack.push_back(state[instruction.target]);
          break;
        case kWriteState:
          state[instruction.target] = std::move(stack[0]);
          break;
        case kReturn:
          return absl::OkStatus();
      }
      if constexpr (kIsObserved) {
        const ir::Node& node = *instruction.node;
        if (node.regions().empty() && node.kind() != ir::NodeKind::kYield) {
          observer->End(node, {stack.data(), node.results().size()});
        }
      }
      for (size_t i = 0; i < instruction.results.size(); ++i) {
        const int slot = instruction.results[i];
        if (slot != Instruction::kUnused) frame[slot] = std::move(stack[i]);
      }
    }
  }

  // States are written together at the end, and must not be left half done.
  bool MayStopAt(const Instruction& instruction) {
    using enum Instruction::Kind;
    has_written |= instruction.kind == kWriteState;
    if (!has_written) return instruction.kind != kReturn;
    const ir::Node* owner = instruction.node->parent().owner();
    return owner != nullptr && owner->kind() == ir::NodeKind::kLoop &&
           instruction.node->kind() == ir::NodeKind::kYield;
  }

  template <bool kIsObserved>
  absl::Status Call(const Instruction& call, int depth) {
    if (surroundings == nullptr) {
      return Run<kIsObserved>(functions[call.target], depth + 1);
    }
    WICK_ASSIGN_OR_RETURN(stack,
                          surroundings->Call(call, std::exchange(stack, {})));
    return absl::OkStatus();
  }

  const std::vector<Code>& functions;
  std::span<c10::IValue> state;
  Surroundings* surroundings;
  Observer* observer;
  Stack stack;
  const ir::Node* current = nullptr;
  const StopScope* stop = StopScope::Innermost();
  bool has_written = false;
};

}  // namespace

ObserveNextCall::ObserveNextCall(Observer* observer) {
  waiting_observer = observer;
}

ObserveNextCall::~ObserveNextCall() { waiting_observer = nullptr; }

absl::StatusOr<Stack> Interpret(const std::vector<Code>& functions, int entry,
                                Stack arguments, std::span<c10::IValue> state,
                                Surroundings* surroundings) {
  Interpreter interpreter{functions, state, surroundings,
                          std::exchange(waiting_observer, nullptr),
                          std::move(arguments)};
  try {
    WICK_RETURN_IF_ERROR(interpreter.observer == nullptr
                             ? interpreter.Run<false>(functions[entry], 0)
                             : interpreter.Run<true>(functions[entry], 0));
  } catch (const Stop& stop) {
    return absl::Status(stop.why.code(),
                        ir::Diagnostic(stop.why.message(),
                                       PlaceOf(*interpreter.current), "", ""));
  } catch (const std::exception& error) {
    const ir::Node* node = interpreter.current;
    if (node == nullptr) return absl::InternalError(ir::MessageOf(error));
    return absl::InvalidArgumentError(
        ir::Diagnostic(absl::StrCat(node->name(), " fails on this call"),
                       node->origin, ir::MessageOf(error),
                       "check that the inputs' sizes and values are ones that "
                       "the model takes"));
  }
  return std::move(interpreter.stack);
}

}  // namespace wick::runtime
