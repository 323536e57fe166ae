#ifndef WICK_PASSES_SOURCE_LOWER_RETURN_LOWER_RETURN_H_
#define WICK_PASSES_SOURCE_LOWER_RETURN_LOWER_RETURN_H_

#include "absl/status/statusor.h"
#include "ir/syntax/tree.h"

namespace wick {

// Leaves each function one `return`, as its last statement.
//
//   if t:             result = _wick.UNSET
//     return a    =>  if t:
//   return f(a)         result = a
//                     else:
//                       result = f(a)
//                     return result
absl::StatusOr<bool> LowerReturn(syntax::Tree& tree);

}  // namespace wick

#endif  // WICK_PASSES_SOURCE_LOWER_RETURN_LOWER_RETURN_H_
