#ifndef WICK_PASSES_TRANSFORM_LAYERS_H_
#define WICK_PASSES_TRANSFORM_LAYERS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/transform/sites.h"
#include "passes/transform/weight_keys.h"

namespace wick::transform {

// The products with one key's weight: each call of a module, in each branch.
struct Layer {
  const Slot& weight_slot() const { return *sites.front().Find(Role::kWeight); }
  int64_t out_dim() const { return weight_slot().channel_dim; }
  int64_t in_dim() const { return out_dim() == 0 ? 1 : 0; }
  bool IsIn(const ModuleSelection& modules, const WeightKeys& keys) const;

  std::string key;
  std::string weight;
  // Each has an input, and a weight with a path.
  std::vector<Site> sites;
};

// The linear layers and convolutions, in the order of their first use.
std::vector<Layer> FindLayers(const ir::Program& program,
                              const WeightKeys& keys);

// Fails unless the program holds its layers' weights as the model does.
absl::Status RequireOwnWeights(const ir::Program& program);

}  // namespace wick::transform

#endif  // WICK_PASSES_TRANSFORM_LAYERS_H_
