#ifndef WICK_IR_WEIGHT_PRODUCTS_H_
#define WICK_IR_WEIGHT_PRODUCTS_H_

#include <cstddef>
#include <optional>

#include "ir/graph.h"

namespace wick::ir {

// A node that multiplies an input by one of the program's weights, whichever
// way the model spells that. The fields are indices of its operands.
struct WeightProduct {
  enum class Kind {
    kLinear,                 // The weight is [out, in].
    kTransposedLinear,       // It is [in, out], as in `x @ weight`.
    kConvolution,            // It is [out, in / groups, ...].
    kTransposedConvolution,  // It is [in, out / groups, ...].
  };
  Kind kind = Kind::kLinear;
  size_t input = 0;
  size_t weight = 1;
  std::optional<size_t> bias;
  // The `param` that the weight operand comes from. It may pass through a cast,
  // or through nodes of the same shape that a pass has put there, as a mask.
  Node* param = nullptr;
};

// A key of Node::metadata, for a node whose first operand is a weight and whose
// result takes that weight's place.
inline constexpr const char* kStandsForWeight = "wick.stands_for_weight";

std::optional<WeightProduct> AsWeightProduct(const Node& node);

}  // namespace wick::ir

#endif  // WICK_IR_WEIGHT_PRODUCTS_H_
