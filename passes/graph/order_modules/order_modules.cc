#include "passes/graph/order_modules/order_modules.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/module_calls.h"
#include "ir/node_copier.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

std::string ParentOf(const std::string& path) {
  const size_t dot = path.rfind('.');
  return path.substr(0, dot == path.npos ? 0 : dot);
}

bool DeclareMissingModules(ir::Program& program) {
  std::vector<ir::ModuleInfo>& modules = program.modules;
  const size_t before = modules.size();
  absl::flat_hash_set<std::string> known;
  std::vector<std::string> needed = {""};
  for (const ir::ModuleInfo& module : modules) {
    known.insert(module.path);
    needed.push_back(ParentOf(module.path));
  }
  for (const auto& function : program.functions) {
    for (const ir::ModuleCall& call : function->calls)
      needed.push_back(call.path);
  }
  for (const ir::WeightKey& key : program.keys)
    needed.push_back(ParentOf(key.key));
  for (std::string& path : needed) {
    for (; known.insert(path).second; path = ParentOf(path)) {
      // Before any descendant that is there, or else after its last sibling.
      auto place = std::ranges::find_if(modules, [&](const auto& module) {
        return ir::IsUnder(module.path, path);
      });
      for (auto at = modules.end();
           place == modules.end() && at != modules.begin(); --at) {
        if (!ir::IsUnder(std::prev(at)->path, ParentOf(path))) continue;
        place = at;
        break;
      }
      modules.insert(place, {.path = path});
    }
  }
  return modules.size() != before;
}

}  // namespace

absl::StatusOr<bool> OrderModules(ir::Program& program) {
  bool changed = DeclareMissingModules(program);
  absl::flat_hash_map<std::string, size_t> ranks;
  for (const ir::ModuleInfo& module : program.modules)
    ranks.emplace(module.path, ranks.size());
  auto rank = [&](const auto& function) {
    return ranks.at(ir::ModuleOf(*function));
  };
  changed |= !std::ranges::is_sorted(program.functions, {}, rank);
  std::ranges::stable_sort(program.functions, {}, rank);

  absl::flat_hash_map<std::string, std::string> names;
  absl::flat_hash_set<std::string> taken;
  absl::flat_hash_map<std::string, int> counts;
  for (auto& function : program.functions) {
    std::string name = function->name();
    if (const std::string_view path = ir::ModuleOf(*function); !path.empty()) {
      name = ir::SelfPath(path);
      for (int& count = counts[name]; taken.contains(name);)
        name = absl::StrCat(ir::SelfPath(path), "@", ++count);
    }
    taken.insert(names[function->name()] = name);
    if (name == function->name()) continue;
    function = ir::Renamed(*function, name);
    changed = true;
  }
  for (ir::Method& method : program.methods)
    method.function = names.at(method.function);
  for (const auto& function : program.functions) {
    for (ir::Node* node : ir::CollectPreOrder(function->body())) {
      if (node->kind() == ir::NodeKind::kCall)
        node->set_name(names.at(node->name()));
    }
  }
  return changed;
}

WICK_REGISTER_REGROUPING_PASS("order_modules", OrderModules,
                              "Orders functions as the model's children are.");

}  // namespace wick
