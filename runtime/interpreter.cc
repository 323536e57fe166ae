#include "runtime/interpreter.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"

namespace wick::runtime {
namespace {

constexpr int kMaxCallDepth = 1000;

struct Interpreter {
  // Replaces the arguments on the stack with the results.
  absl::Status Run(const Code& code, int depth) {
    if (depth > kMaxCallDepth) {
      return absl::ResourceExhaustedError(ir::Diagnostic(
          absl::StrCat("calls nest more than ", kMaxCallDepth, " deep"),
          current->origin, "", ""));
    }
    Stack frame(code.slot_count);
    std::ranges::move(stack, frame.begin());
    for (size_t next = 0;;) {
      const Instruction& instruction = code.instructions[next++];
      current = instruction.node;
      stack.clear();
      for (const Source& operand : instruction.operands) {
        stack.push_back(operand.Fetch(frame));
      }
      for (int slot : instruction.releases) frame[slot] = c10::IValue();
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
          WICK_RETURN_IF_ERROR(Call(instruction, depth));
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
      for (size_t i = 0; i < instruction.results.size(); ++i) {
        const int slot = instruction.results[i];
        if (slot != Instruction::kUnused) frame[slot] = std::move(stack[i]);
      }
    }
  }

  absl::Status Call(const Instruction& call, int depth) {
    if (surroundings == nullptr) return Run(functions[call.target], depth + 1);
    WICK_ASSIGN_OR_RETURN(stack,
                          surroundings->Call(call, std::exchange(stack, {})));
    return absl::OkStatus();
  }

  const std::vector<Code>& functions;
  std::span<c10::IValue> state;
  Surroundings* surroundings;
  Stack stack;
  const ir::Node* current = nullptr;
};

}  // namespace

absl::StatusOr<Stack> Interpret(const std::vector<Code>& functions, int entry,
                                Stack arguments, std::span<c10::IValue> state,
                                Surroundings* surroundings) {
  Interpreter interpreter{functions, state, surroundings, std::move(arguments)};
  try {
    WICK_RETURN_IF_ERROR(interpreter.Run(functions[entry], 0));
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
