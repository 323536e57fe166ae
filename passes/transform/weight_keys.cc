#include "passes/transform/weight_keys.h"

#include <algorithm>
#include <utility>

#include "ir/module_calls.h"
#include "ir/module_patterns.h"
#include "ir/support/status_macros.h"

namespace wick::transform {
namespace {

std::string Rehomed(const std::string& key, const std::string& holder) {
  return ir::JoinPath(holder, key.substr(key.rfind('.') + 1));
}

}  // namespace

std::string HolderOf(const std::string& key) {
  const size_t dot = key.rfind('.');
  return dot == key.npos ? "" : key.substr(0, dot);
}

WeightKeys::WeightKeys(const ir::Program& program) {
  for (const ir::ModuleInfo& module : program.modules) {
    if (module.same_as) first_paths_[module.path] = *module.same_as;
  }
  for (const ir::WeightKey& key : program.keys) {
    const auto first = first_paths_.find(HolderOf(key.key));
    keys_[key.weight].push_back(first == first_paths_.end()
                                    ? key.key
                                    : Rehomed(key.key, first->second));
  }
}

std::string WeightKeys::For(const std::string& weight,
                            const ir::Node& user) const {
  const auto keys = keys_.find(weight);
  if (keys == keys_.end()) return weight;
  for (std::string path = ModulePathOf(user);; path = HolderOf(path)) {
    const std::string& nearest = *std::ranges::min_element(
        keys->second, {}, [&](const std::string& key) {
          return std::pair(!ir::IsUnder(key, path),
                           std::ranges::count(key, '.'));
        });
    if (ir::IsUnder(nearest, path)) return nearest;
  }
}

std::vector<std::string> WeightKeys::Spellings(const std::string& key) const {
  std::vector<std::string> spellings = {key};
  for (const auto& [path, first] : first_paths_) {
    if (first == HolderOf(key)) spellings.push_back(Rehomed(key, path));
  }
  return spellings;
}

absl::StatusOr<ModuleSelection> ModuleSelection::Of(
    const ir::Program& program, std::span<const std::string> patterns) {
  ModuleSelection selection;
  WICK_ASSIGN_OR_RETURN(selection.paths_, ir::SelectModules(program, patterns));
  if (patterns.empty()) selection.paths_ = {""};
  return selection;
}

bool ModuleSelection::Holds(std::string path) const {
  while (!path.empty() && !paths_.contains(path)) path = HolderOf(path);
  return paths_.contains(path);
}

bool ModuleSelection::Holds(const Site& site, const WeightKeys& keys) const {
  for (const ir::ModuleCall* call = site.node->origin.call; call != nullptr;
       call = call->parent) {
    if (Holds(call->path)) return true;
  }
  const Slot* weight = site.Find(Role::kWeight);
  return Holds(weight && weight->path ? HolderOf(keys.For(*weight->path)) : "");
}

}  // namespace wick::transform
