#include "passes/graph/share_weights/share_weights.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/alias_analysis.h"
#include "ir/weight_comparison.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

// Equal weights have equal keys, and few others do.
std::string KeyOf(const ir::Weight& weight) {
  constexpr size_t kSampledBytes = 256;
  std::string key = weight.type.ToString();
  if (weight.data == nullptr) return key;
  const absl::StatusOr<ir::HostTensor> host = weight.data->ToHost();
  if (host.ok()) key += host->Extent().value_or("").substr(0, kSampledBytes);
  return key;
}

}  // namespace

absl::StatusOr<bool> ShareWeights(ir::Program& program) {
  if (!program.frozen) return false;
  std::set<std::string> apart;
  for (const ir::WeightKey& key : program.keys) apart.insert(key.weight);
  std::vector<ir::Node*> uses;
  for (const auto& function : program.functions) {
    const ir::AliasAnalysis aliases(*function);
    for (ir::Node* node : ir::CollectPreOrder(function->body())) {
      if (node->kind() != ir::NodeKind::kParam) continue;
      uses.push_back(node);
      if (aliases.IsWritten(node->result()) ||
          aliases.Escapes(node->result())) {
        apart.insert(node->name());
      }
    }
  }
  bool changed = false;
  std::map<std::string, std::vector<std::string>> kept_by_key;
  for (ir::Node* node : uses) {
    if (apart.contains(node->name())) continue;
    const ir::Weight& weight = program.weights.at(node->name());
    std::vector<std::string>& kept = kept_by_key[KeyOf(weight)];
    const auto twin = std::ranges::find_if(kept, [&](const std::string& name) {
      return name == node->name() ||
             ir::HaveSameNumbers(weight, program.weights.at(name));
    });
    if (twin == kept.end()) {
      kept.push_back(node->name());
    } else if (*twin != node->name()) {
      node->set_name(*twin);
      changed = true;
    }
  }
  return changed;
}

WICK_REGISTER_GRAPH_PASS("share_weights", ShareWeights,
                         "Keeps one of each set of equal computed weights.");

}  // namespace wick
