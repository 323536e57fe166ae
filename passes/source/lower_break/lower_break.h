#ifndef WICK_PASSES_SOURCE_LOWER_BREAK_LOWER_BREAK_H_
#define WICK_PASSES_SOURCE_LOWER_BREAK_LOWER_BREAK_H_

#include "absl/status/statusor.h"
#include "ir/syntax/tree.h"

namespace wick {

// Turns `break` into a flag, and removes the `else` of loops. A `while` tests
// the flag first. A `for` keeps one `if flag: break`, as its last statement.
//
//   while t:          broke = False
//     if u:           while not broke and t:
//       break     =>    if u:
//   else:                 broke = True
//     f()             if not broke:
//                       f()
absl::StatusOr<bool> LowerBreak(syntax::Tree& tree);

}  // namespace wick

#endif  // WICK_PASSES_SOURCE_LOWER_BREAK_LOWER_BREAK_H_
