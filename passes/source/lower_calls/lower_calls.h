#ifndef WICK_PASSES_SOURCE_LOWER_CALLS_LOWER_CALLS_H_
#define WICK_PASSES_SOURCE_LOWER_CALLS_LOWER_CALLS_H_

#include "absl/status/statusor.h"
#include "ir/syntax/tree.h"

namespace wick {

// Lets the operators stand in for `len`, `range`, `math.sqrt`, a list's index
// and whatever else would force a value. Which is which shows only at run time.
//
//   f(a)[i]  =>  _wick.indexable(_wick.callee(f)(a))[i]
//   [a, *b]  =>  [a] + _wick.unpacked(b, False)
//   zip(*a)  =>  _wick.starred(zip, a)
absl::StatusOr<bool> LowerCalls(syntax::Tree& tree);

}  // namespace wick

#endif  // WICK_PASSES_SOURCE_LOWER_CALLS_LOWER_CALLS_H_
