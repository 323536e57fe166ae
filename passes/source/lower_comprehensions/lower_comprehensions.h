#ifndef WICK_PASSES_SOURCE_LOWER_COMPREHENSIONS_LOWER_COMPREHENSIONS_H_
#define WICK_PASSES_SOURCE_LOWER_COMPREHENSIONS_LOWER_COMPREHENSIONS_H_

#include "absl/status/statusor.h"
#include "ir/syntax/tree.h"

namespace wick {

// Hands the loop of a list comprehension to the operators, and that of a
// generator expression which `list`, `tuple`, `sum`, `min`, `max`, `any` or
// `all` takes whole.
//
//   [e for t in xs if c]
//   =>  _wick.comprehension(xs, lambda items: [e for t in items if c])
absl::StatusOr<bool> LowerComprehensions(syntax::Tree& tree);

}  // namespace wick

#endif  // WICK_PASSES_SOURCE_LOWER_COMPREHENSIONS_LOWER_COMPREHENSIONS_H_
