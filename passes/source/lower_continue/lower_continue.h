#ifndef WICK_PASSES_SOURCE_LOWER_CONTINUE_LOWER_CONTINUE_H_
#define WICK_PASSES_SOURCE_LOWER_CONTINUE_LOWER_CONTINUE_H_

#include "absl/status/statusor.h"
#include "ir/syntax/tree.h"

namespace wick {

// Removes `continue`, with a flag where an `else` will not do.
//
//   for x in xs:        for x in xs:
//     if t:               if t:
//       continue    =>      pass
//     f(x)                else:
//                           f(x)
absl::StatusOr<bool> LowerContinue(syntax::Tree& tree);

}  // namespace wick

#endif  // WICK_PASSES_SOURCE_LOWER_CONTINUE_LOWER_CONTINUE_H_
