#ifndef WICK_PASSES_SOURCE_OUTLINING_H_
#define WICK_PASSES_SOURCE_OUTLINING_H_

#include "absl/functional/function_ref.h"
#include "ir/syntax/tree.h"

namespace wick::source {

// Turns each `if`, `while` or `for` that `is_wanted` into a call of its
// operator, with its parts in nested functions. A statement stays if it
// suspends, if a jump leaves it, if it is a loop with an `else`, or if the
// result would be indented too deeply. Returns whether the tree changed.
bool OutlineStatements(syntax::Tree& tree,
                       absl::FunctionRef<bool(const syntax::Stmt&)> is_wanted);

}  // namespace wick::source

#endif  // WICK_PASSES_SOURCE_OUTLINING_H_
