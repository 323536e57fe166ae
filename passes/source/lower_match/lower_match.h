#ifndef WICK_PASSES_SOURCE_LOWER_MATCH_LOWER_MATCH_H_
#define WICK_PASSES_SOURCE_LOWER_MATCH_LOWER_MATCH_H_

#include "absl/status/statusor.h"
#include "ir/syntax/tree.h"

namespace wick {

// Turns `match` into a ladder of `if`s.
//
//   match e:              subject = e
//     case 1 | None:  =>  if subject == 1 or subject is None:
//       A                   A
//     case [x] if g:      else:
//       B                   matched = False
//                           match subject:
//                             case [x]: matched = True
//                           if matched and g:
//                             B
absl::StatusOr<bool> LowerMatch(syntax::Tree& tree);

}  // namespace wick

#endif  // WICK_PASSES_SOURCE_LOWER_MATCH_LOWER_MATCH_H_
