#ifndef WICK_PASSES_TRANSFORM_WEIGHT_PATHS_H_
#define WICK_PASSES_TRANSFORM_WEIGHT_PATHS_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "passes/transform/parts.h"

namespace wick::transform {

// How a weight reaches one operand of a node:
//
//   param -> mask -> quantizers -> the model's casts and transposes -> user
//
// Passes keep this order, so it does not matter which of them runs first.
struct WeightPath {
  // Null if the operand is anything else.
  static std::optional<WeightPath> To(ir::Node& user, size_t operand);

  // The weight after its mask and quantizers.
  ir::Value* effective() const;
  // Null if there is none.
  ir::Node* Find(Part part) const;
  std::vector<ir::Node*> PartsWithout(Part part) const;

  // Gives the user `start` instead, after copies of `kept_parts` and of
  // `conversions`. This ends the life of the path, but of no other user's.
  void Reroute(ir::Value* start,
               const std::vector<ir::Node*>& kept_parts = {}) const;

  ir::Node* param = nullptr;
  std::vector<ir::Node*> parts;
  std::vector<ir::Node*> conversions;
  bool is_transposed = false;
  ir::Node* user = nullptr;
  size_t operand = 0;
};

// The path of the module whose call made the node.
const std::string& ModulePathOf(const ir::Node& node);

}  // namespace wick::transform

#endif  // WICK_PASSES_TRANSFORM_WEIGHT_PATHS_H_
