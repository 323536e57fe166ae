#ifndef WICK_FRONTEND_FX_JOINED_LISTS_H_
#define WICK_FRONTEND_FX_JOINED_LISTS_H_

#include <optional>

#include "frontend/fx/composites.h"

// The operators that cut a tensor into a list of varying length, or join one.
namespace wick::fx {

// The list that `split`, `chunk` or `unbind` gives for these operands. Null for
// another operator.
std::optional<Composite> CutIntoPieces(const Builder& builder,
                                       const ir::Node& node,
                                       std::span<const Composite> operands);

// What `stack`, `cat` or `pad_sequence` gives for a packed list. Null for
// another operator.
ir::Value* JoinItems(const Builder& builder, const ir::Node& node,
                     const Composite& list);

}  // namespace wick::fx

#endif  // WICK_FRONTEND_FX_JOINED_LISTS_H_
