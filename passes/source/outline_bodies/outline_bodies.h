#ifndef WICK_PASSES_SOURCE_OUTLINE_BODIES_OUTLINE_BODIES_H_
#define WICK_PASSES_SOURCE_OUTLINE_BODIES_OUTLINE_BODIES_H_

#include "absl/status/statusor.h"
#include "ir/syntax/tree.h"

namespace wick {

// Hands the whole body of each function to the operators, which can then run it
// more than once. Generators and coroutines stay.
//
//   def f(a, *b):      def f(a, *b):
//     BODY         =>    def body(a, b):
//                          BODY
//                        return _wick.function(body, a, b)
absl::StatusOr<bool> OutlineBodies(syntax::Tree& tree);

}  // namespace wick

#endif  // WICK_PASSES_SOURCE_OUTLINE_BODIES_OUTLINE_BODIES_H_
