#ifndef WICK_PASSES_SOURCE_LOWER_IF_LOWER_IF_H_
#define WICK_PASSES_SOURCE_LOWER_IF_LOWER_IF_H_

#include "absl/status/statusor.h"
#include "ir/syntax/tree.h"

namespace wick {

// Turns `if` statements and conditional expressions into calls of the
// operators.
//
//   if t:          y: object
//     y = a    =>  def then():
//   return y         nonlocal y
//                    y = a
//                  _wick.if_(lambda: t, then, live=lambda: (y,))
//                  return y
absl::StatusOr<bool> LowerIf(syntax::Tree& tree);

}  // namespace wick

#endif  // WICK_PASSES_SOURCE_LOWER_IF_LOWER_IF_H_
