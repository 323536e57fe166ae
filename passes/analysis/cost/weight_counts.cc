#include "passes/analysis/cost/weight_counts.h"

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "passes/analysis/formula.h"
#include "passes/analysis/node_cost.h"

namespace wick::analysis {
namespace {

// The modules whose paths begin the path of something.
void AddHolders(const ModuleIndex& modules, std::string_view path,
                std::set<int>& holders) {
  holders.insert(0);
  for (size_t dot = path.find('.'); dot != path.npos;
       dot = path.find('.', dot + 1)) {
    holders.insert(modules.Find(path.substr(0, dot)));
  }
  holders.erase(-1);
}

}  // namespace

std::vector<WeightCounts> CountWeights(const ir::Program& program,
                                       const ModuleIndex& modules) {
  std::map<std::string, std::set<int>> holders, users;
  for (const ir::WeightKey& key : program.keys) {
    AddHolders(modules, key.key, holders[key.weight]);
  }
  for (const auto& function : program.functions) {
    for (const ir::Node* node : ir::CollectPreOrder(function->body())) {
      node->ForEachInput([&](const ir::Value* input) {
        const ir::Node* maker = input->node();
        if (maker != nullptr && maker->kind() == ir::NodeKind::kParam) {
          AddHolders(modules, ModuleOf(*node) + ".", users[maker->name()]);
        }
      });
    }
  }
  holders.merge(users);
  for (const auto& [name, state] : program.states) {
    if (state.initial_weight && !holders.contains(*state.initial_weight)) {
      AddHolders(modules, name, holders[*state.initial_weight]);
    }
  }

  const Parameters parameters(program);
  std::vector<WeightCounts> counts(modules.size());
  for (const auto& [name, own_modules] : holders) {
    const ir::Type& type = program.weights.at(name).type;
    const int64_t elements =
        Formula::ProductOf(type.sizes()).constant().value_or(0);
    const bool is_parameter = parameters.Has(name);
    for (const int module : own_modules) {
      WeightCounts& own = counts[module];
      (is_parameter ? own.parameters : own.buffers) += elements;
      (is_parameter ? own.parameter_bytes : own.buffer_bytes) +=
          elements * ir::ByteWidthOf(type.dtype());
    }
  }
  return counts;
}

}  // namespace wick::analysis
