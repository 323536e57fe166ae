#ifndef WICK_PASSES_SOURCE_LOWER_LOGIC_LOWER_LOGIC_H_
#define WICK_PASSES_SOURCE_LOWER_LOGIC_LOWER_LOGIC_H_

#include "absl/status/statusor.h"
#include "ir/syntax/tree.h"

namespace wick {

// Turns `and`, `or`, `not` and chained comparisons into calls of the operators.
//
//   y = a or not b   =>  y = _wick.or_(lambda: a, lambda: _wick.not_(b))
//   if 0 < f() < n:  =>  if (lambda v: _wick.both(lambda: 0 < v,
//                                                 lambda: v < n))(f()):
absl::StatusOr<bool> LowerLogic(syntax::Tree& tree);

}  // namespace wick

#endif  // WICK_PASSES_SOURCE_LOWER_LOGIC_LOWER_LOGIC_H_
