#ifndef WICK_FRONTEND_FX_STAGES_H_
#define WICK_FRONTEND_FX_STAGES_H_

#include <set>
#include <string>

#include "absl/status/status.h"
#include "frontend/fx/lowering.h"

// The steps of Lower, in their order.
namespace wick::fx {

// Turns each `guard`, and each path that ends in a `raise`, into an assertion.
absl::Status AssertInsteadOfRaising(ir::Function& function);

// Leaves one `read` of each state at the start, and at most one `write` at the
// end. Returns the states that are assigned.
std::set<std::string> HoistStates(const ir::Program& program,
                                  ir::Function& function);

// Fills in `lowered`, with lists, tuples, optionals and states taken apart.
absl::Status Flatten(const ir::Function& function, const Interface& interface,
                     const std::set<std::string>& assigned, Lowered& lowered);

// Has a loop carry a tensor that grows by a fixed step at its full size.
void PadGrowingTensors(ir::Function& function);

// Rewrites the operators and primitives that PyTorch lacks or cannot trace.
void UsePlainOperators(ir::Function& function);

// Computes both sides of an `if` that only chooses among numbers, as those for
// `and`, `or` and `break` do.
void SelectNumbers(ir::Function& function);

// `while head: body` becomes `while go: if head: body, else: go = False`.
void MoveHeadIntoBody(ir::Node& loop);

// Gives regions the form that `cond` and `while_loop` take.
void FitRegions(ir::Function& function);

// Detaches what the model computes without gradients, and makes `backward` fail
// where PyTorch would compute other gradients than eager.
void CutGradients(ir::Function& function);

// Copies tensors, so that no two operands or results of a region share memory.
void SeparateTensors(ir::Program& program, ir::Function& function);

}  // namespace wick::fx

#endif  // WICK_FRONTEND_FX_STAGES_H_
