#ifndef WICK_RUNTIME_PLAN_PLANNER_H_
#define WICK_RUNTIME_PLAN_PLANNER_H_

#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/graph.h"
#include "runtime/plan/rule.h"

namespace wick::plan {

// One of the interpreter's instructions, as far as a plan can follow it.
struct Line {
  enum class Kind {
    kStop,
    kOperator,
    kPrimitive,
    kGuard,
    kMove,
    kJump,
    kJumpUnless
  };

  Kind kind = Kind::kStop;
  int target = 0;
  std::vector<Symbol> operands;
  std::vector<int> releases;
  std::vector<int> results;  // Negative if unused.
  const Rule* rule = nullptr;
  const ir::Node* node = nullptr;
};

// All that a stretch of lines does, for inputs of certain sizes.
struct Plan {
  // What slots must hold for it to apply: a view's dtype, sizes and strides, or
  // a constant itself.
  std::vector<std::pair<int, Symbol>> inputs;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;  // None if planning got nowhere.
  int64_t arena = 0;        // Floats, for the inner buffers.
  int64_t scratch = 0;      // Floats, for each thread.
  // What slots hold afterwards. Nothing stands for one that is emptied.
  std::vector<std::pair<int, Symbol>> outputs;
  int next = 0;  // The line at which the interpreter goes on.
};

// Follows the lines from `start`, through all arithmetic, guards, branches and
// loops that sizes decide, for as long as rules cover the operators. `look`
// gives what a slot holds now: a constant, a view, or nothing.
Plan MakePlan(std::span<const Line> lines, int start,
              absl::FunctionRef<Symbol(int)> look, PackedWeights& packed);

}  // namespace wick::plan

#endif  // WICK_RUNTIME_PLAN_PLANNER_H_
