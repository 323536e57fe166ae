#ifndef WICK_PASSES_TRANSFORM_ADAPTERS_H_
#define WICK_PASSES_TRANSFORM_ADAPTERS_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace wick::transform {

// The nodes of a LoRA adapter on one product:
//
//   sum = product(x) + scale * linear(linear(dropout(x), a), b)
struct Adapter {
  // Null unless `sum` is a Part::kAdapterSum with all its nodes in place.
  static std::optional<Adapter> At(ir::Node& sum);

  ir::Node* sum = nullptr;
  ir::Node* entry = nullptr;  // The one that takes x.
  ir::Node* a = nullptr;      // These two read the factors.
  ir::Node* b = nullptr;
  double scale = 1;
};

std::vector<Adapter> AdaptersOn(const ir::Node& product);

// Gives `node` another input. Its adapters get it too, so that they can merge.
void ReplaceInput(ir::Node& node, size_t operand, ir::Value* input);

}  // namespace wick::transform

#endif  // WICK_PASSES_TRANSFORM_ADAPTERS_H_
