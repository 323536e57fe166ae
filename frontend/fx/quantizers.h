#ifndef WICK_FRONTEND_FX_QUANTIZERS_H_
#define WICK_FRONTEND_FX_QUANTIZERS_H_

#include <optional>

#include "frontend/fx/builder.h"
#include "ir/graph.h"

namespace wick::fx {

// Spells a node of ir::kFakeQuantize in PyTorch's own operators. Null if its
// operands are malformed.
std::optional<ir::Operand> ExpandQuantizer(const Builder& builder,
                                           const ir::Node& node);

}  // namespace wick::fx

#endif  // WICK_FRONTEND_FX_QUANTIZERS_H_
