#include "passes/transform/layers.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/weight_inputs.h"

namespace wick::transform {

bool Layer::IsIn(const ModuleSelection& modules, const WeightKeys& keys) const {
  return std::ranges::any_of(
      sites, [&](const Site& site) { return modules.Holds(site, keys); });
}

std::vector<Layer> FindLayers(const ir::Program& program,
                              const WeightKeys& keys) {
  std::vector<Layer> layers;
  // A decoder may use its encoder's weight the other way round.
  std::map<std::pair<std::string, int64_t>, size_t> indices;
  for (Site& site : FindSites(program)) {
    const Slot* weight = site.Find(Role::kWeight);
    if ((site.category != kLinear && site.category != kConvolution) ||
        weight == nullptr || !weight->path || weight->type.rank() < 2 ||
        site.Find(Role::kInput) == nullptr) {
      continue;
    }
    const std::string key = keys.For(*weight->path);
    const auto [entry, is_new] =
        indices.try_emplace({key, weight->channel_dim}, layers.size());
    if (is_new) layers.push_back({key, weight->path->param->name()});
    layers[entry->second].sites.push_back(std::move(site));
  }
  return layers;
}

absl::Status RequireOwnWeights(const ir::Program& program) {
  if (ir::TakesWeights(program)) {
    return absl::FailedPreconditionError(
        "the program takes its weights as inputs; capture the model with "
        "specialize=True");
  }
  return RefuseTunedKernels(program);
}

}  // namespace wick::transform
