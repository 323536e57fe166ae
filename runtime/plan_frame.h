#ifndef WICK_RUNTIME_PLAN_FRAME_H_
#define WICK_RUNTIME_PLAN_FRAME_H_

#include <span>

#include "runtime/operation.h"
#include "runtime/plan/arena.h"
#include "runtime/plan/planner.h"

// Between a plan's symbols and the values in the interpreter's frame.
namespace wick::runtime {

// Nothing, unless it is a number, None, or a plain tensor on the CPU.
plan::Symbol Describe(const c10::IValue& value);

// Whether the frame holds what the plan was made for.
bool Suits(const plan::Plan& plan, const Stack& frame);

// Runs the steps, and leaves the frame as the instructions would have. No
// result lies in the arena.
void Execute(const plan::Plan& plan, std::span<const at::Tensor> weights,
             plan::ArenaPool& arenas, Stack& frame);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_PLAN_FRAME_H_
