#ifndef WICK_PASSES_SOURCE_LOWER_ASSERT_LOWER_ASSERT_H_
#define WICK_PASSES_SOURCE_LOWER_ASSERT_LOWER_ASSERT_H_

#include "absl/status/statusor.h"
#include "ir/syntax/tree.h"

namespace wick {

// Turns `assert` into an `if`, and lets the operators see what is raised.
//
//   assert t, m  =>  if __debug__:
//                      if not t:
//                        raise _wick.raised(AssertionError(m))
absl::StatusOr<bool> LowerAssert(syntax::Tree& tree);

}  // namespace wick

#endif  // WICK_PASSES_SOURCE_LOWER_ASSERT_LOWER_ASSERT_H_
