#ifndef WICK_PASSES_SOURCE_LOWER_LOOPS_LOWER_LOOPS_H_
#define WICK_PASSES_SOURCE_LOWER_LOOPS_LOWER_LOOPS_H_

#include "absl/status/statusor.h"
#include "ir/syntax/tree.h"

namespace wick {

// Turns `while` and `for` into calls of the operators. A loop with an `else` or
// a jump stays, but for the `if flag: break` that ends a `for`.
//
//   for x in xs:       def turn(item):
//     s += x       =>    nonlocal s, x
//     if done:           x = item
//       break            s += x
//   return s           _wick.for_(xs, turn, stop=lambda: done,
//                                 live=lambda: (s,), dead=lambda: (x,))
absl::StatusOr<bool> LowerLoops(syntax::Tree& tree);

}  // namespace wick

#endif  // WICK_PASSES_SOURCE_LOWER_LOOPS_LOWER_LOOPS_H_
