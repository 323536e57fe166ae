#ifndef WICK_PASSES_SOURCE_MARK_READS_MARK_READS_H_
#define WICK_PASSES_SOURCE_MARK_READS_MARK_READS_H_

#include "absl/status/statusor.h"
#include "ir/syntax/tree.h"

namespace wick {

// Lets the operators see each read of a name that is in a `live=` or `dead=`
// list, throughout the outermost function that holds the list.
//
//   y += f(y)  =>  y = _wick.read(y)
//                  y += f(_wick.read(y))
absl::StatusOr<bool> MarkReads(syntax::Tree& tree);

}  // namespace wick

#endif  // WICK_PASSES_SOURCE_MARK_READS_MARK_READS_H_
