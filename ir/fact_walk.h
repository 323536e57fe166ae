#ifndef WICK_IR_FACT_WALK_H_
#define WICK_IR_FACT_WALK_H_

#include <optional>

#include "absl/functional/function_ref.h"
#include "ir/facts.h"
#include "ir/graph.h"

namespace wick::ir {

// Calls `visit` on each node but the yields, with what is known just before it:
// from types, guards, the conditions around it, and earlier branches of which
// one side raises. An `if` or a `loop` is visited again after its regions.
//
// `visit` returns whether it changed anything, as does this. It may edit or
// erase its node and later ones, and put nodes in its place; the walk then goes
// on from that place.
bool WalkWithFacts(Function& function,
                   absl::FunctionRef<bool(Node&, const Facts&)> visit);

// The value of a bool, if `facts` settle it or the bools that it is made of.
std::optional<bool> DecideCondition(const Facts& facts,
                                    const Operand& condition);

}  // namespace wick::ir

#endif  // WICK_IR_FACT_WALK_H_
