#ifndef WICK_PASSES_SOURCE_AUTOWRAP_AUTOWRAP_H_
#define WICK_PASSES_SOURCE_AUTOWRAP_AUTOWRAP_H_

#include "absl/status/statusor.h"
#include "ir/syntax/tree.h"
#include "passes/source/autowrap/autowrap.pb.h"

namespace wick {

// Prepares functions for torch.fx. Each piece that the options name moves into
// a nested function, which a trace makes one node. In the rest, each operation
// goes through a watcher, since Python would answer `is` or `in` about a proxy
// without asking it. Outside a trace, the code does what it did.
//
//   if x.any():         def piece(test):
//     y = f(y)            nonlocal y
//   return y + 1    =>    if test:
//                           y = f(y)
//                       watcher().statements(piece, ..., outputs=lambda: (y,))
//                       return watcher().apply("+", y, 1)
//
// Fails if a function defines a class, is asynchronous or inspects its frame,
// or if no piece short of the whole function can hold a range.
absl::StatusOr<bool> Autowrap(syntax::Tree& tree,
                              const AutowrapOptions& options);

}  // namespace wick

#endif  // WICK_PASSES_SOURCE_AUTOWRAP_AUTOWRAP_H_
