#include "frontend/capture/linking.h"

#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/support/status_macros.h"
#include "ir/verifier.h"
#include "ir/weight_comparison.h"

namespace wick::capture {

absl::StatusOr<ir::Program> Link(const std::vector<const ir::Program*>& parts) {
  ir::Program whole = parts.at(0)->Clone();
  for (size_t i = 1; i < parts.size(); ++i) {
    ir::Program part = parts[i]->Clone();
    // The model's own weights have the same names in each part; constants are
    // numbered as each part has met them.
    absl::flat_hash_map<std::string, std::string> names;
    for (const ir::WeightKey& key : part.keys) names[key.weight] = key.weight;
    for (const auto& [name, weight] : part.weights) {
      if (names.contains(name)) continue;
      const auto twin = whole.weights.find(name);
      const bool is_shared = twin != whole.weights.end() &&
                             twin->second.type.SameTensorAs(weight.type) &&
                             ir::HaveSameNumbers(twin->second, weight);
      names[name] = is_shared ? name : whole.AddWeight(name, weight);
    }
    for (auto& function : part.functions) {
      for (ir::Node* node : ir::CollectPreOrder(function->body())) {
        if (node->kind() == ir::NodeKind::kParam)
          node->set_name(names.at(node->name()));
      }
      whole.functions.push_back(std::move(function));
    }
    whole.methods.insert(whole.methods.end(), part.methods.begin(),
                         part.methods.end());
  }
  WICK_RETURN_IF_ERROR(ir::Verify(whole));
  return whole;
}

}  // namespace wick::capture
