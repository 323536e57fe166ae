#ifndef WICK_RUNTIME_PLANS_H_
#define WICK_RUNTIME_PLANS_H_

#include <memory>

#include "runtime/code.h"

// A plan stands in for a stretch of instructions, on values of certain sizes.
// The instructions stay: they take whatever no plan does, and word the errors.
namespace wick::runtime {

// The packed weights and the arenas, which a program's functions share.
struct PlanMemory;
std::shared_ptr<PlanMemory> NewPlanMemory();

// Marks where plans may start. `resolve` says where each value is.
void AddPlans(Code& code, const std::shared_ptr<PlanMemory>& memory,
              Source::Resolve resolve);

// False while autograd, or anything that stands in the dispatcher, must see
// each operator.
bool CanRunPlans();

// Runs the plan that suits the frame from instruction `start` on, after making
// it if need be. Returns the instruction that comes next, which is `start` if
// no plan gets past that. Any thread may call it.
int RunPlan(const Plans& plans, int start, Stack& frame);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_PLANS_H_
