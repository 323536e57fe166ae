#include "passes/editor/grafting.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/module_calls.h"
#include "ir/node_names.h"
#include "ir/user_metadata.h"

namespace wick::editing {
namespace {

using ir::ModuleInfo;
using ir::Program;
using ir::WeightKey;

std::vector<ir::Node*> ParamsOf(const Program& program) {
  std::vector<ir::Node*> params;
  for (const auto& function : program.functions) {
    for (ir::Node* node : ir::CollectPreOrder(function->body())) {
      if (node->kind() == ir::NodeKind::kParam) params.push_back(node);
    }
  }
  return params;
}

// Returns the name that it got.
std::string RenameWeight(Program& program, const std::string& from,
                         const std::string& to) {
  std::string name = program.AddWeight(to, program.weights.at(from));
  for (ir::Node* param : ParamsOf(program)) {
    if (param->name() == from) param->set_name(name);
  }
  for (WeightKey& key : program.keys) {
    if (key.weight == from) key.weight = name;
  }
  for (auto& [unused, state] : program.states) {
    if (state.initial_weight == from) state.initial_weight = name;
  }
  program.weights.erase(from);
  return name;
}

const WeightKey* FirstKeyOf(const Program& program, const std::string& weight) {
  const auto key = std::ranges::find(program.keys, weight, &WeightKey::weight);
  return key == program.keys.end() ? nullptr : &*key;
}

// The module's first path, and then its others.
std::vector<std::string> PathsOf(const Program& program,
                                 const std::string& path) {
  std::vector<std::string> paths = {path};
  for (const ModuleInfo& module : program.modules) {
    if (module.same_as == path) paths.push_back(module.path);
  }
  return paths;
}

// `first` is `path`, or the first path of the same module.
void Graft(Program& program, const Program& piece, const std::string& path,
           const std::string& first, size_t module_index, size_t key_index) {
  for (ModuleInfo module : piece.modules) {
    if (!ir::IsUnder(module.path, kPieceModule)) continue;
    if (module.same_as || path != first)
      module.same_as = Regrown(module.same_as.value_or(module.path), first);
    module.path = Regrown(module.path, path);
    program.modules.insert(program.modules.begin() + module_index++,
                           std::move(module));
  }
  for (const WeightKey& key : piece.keys) {
    const std::string own = Regrown(key.key, path);
    std::string weight = TakeWeight(program, piece, key.weight, first);
    if (weight != own && FirstKeyOf(program, weight) == nullptr)
      weight = RenameWeight(program, weight, own);
    program.keys.insert(program.keys.begin() + key_index++,
                        {own, key.kind, weight});
  }
}

}  // namespace

const ModuleInfo* FindModule(const Program& program, std::string_view path) {
  const auto found =
      std::ranges::find(program.modules, path, &ModuleInfo::path);
  return found == program.modules.end() ? nullptr : &*found;
}

std::string Regrown(std::string_view name, std::string_view path) {
  if (!ir::IsUnder(name, kPieceModule)) return std::string(name);
  return absl::StrCat(path, name.substr(kPieceModule.size()));
}

std::string TakeWeight(Program& program, const Program& piece,
                       const std::string& name, std::string_view path) {
  const ir::Weight& weight = piece.weights.at(name);
  for (const auto& [known, other] : program.weights) {
    if (weight.data != nullptr && other.data == weight.data) return known;
  }
  return program.AddWeight(Regrown(name, path), weight);
}

std::string GraftChild(Program& program, const Program& piece,
                       const std::string& parent) {
  const std::string stem =
      ir::SnakeCaseOfClass(FindModule(piece, kPieceModule)->class_name);
  auto is_taken = [&](const std::string& path) {
    return FindModule(program, path) || program.weights.contains(path) ||
           std::ranges::count(program.keys, path, &WeightKey::key) > 0;
  };
  std::string name = stem;
  for (int n = 1; is_taken(ir::JoinPath(parent, name)); ++n)
    name = absl::StrCat(stem, "_", n);
  if (program.modules.empty()) program.modules.emplace_back();
  std::string first = ir::JoinPath(parent, name);
  for (const std::string& holder : PathsOf(program, parent)) {
    size_t index = program.modules.size();
    while (index > 1 && !ir::IsUnder(program.modules[index - 1].path, holder))
      --index;
    Graft(program, piece, ir::JoinPath(holder, name), first, index,
          program.keys.size());
  }
  return first;
}

std::set<std::string> GraftOver(Program& program, const Program& piece,
                                const std::string& path) {
  struct Gap {
    std::string path;
    size_t module_index, key_index;
  };
  const ir::Metadata notes =
      ir::UserMetadataIn(FindModule(program, path)->metadata);
  std::vector<Gap> gaps;
  std::set<std::string> loosened;
  for (const std::string& each : PathsOf(program, path)) {
    auto is_module = [&](const ModuleInfo& module) {
      return ir::IsUnder(module.path, each);
    };
    auto is_key = [&](const WeightKey& key) {
      return ir::IsUnder(key.key, each);
    };
    for (const WeightKey& key : program.keys) {
      if (is_key(key)) loosened.insert(key.weight);
    }
    auto cut = [](auto& items, auto is_cut) -> size_t {
      const size_t index = std::ranges::find_if(items, is_cut) - items.begin();
      std::erase_if(items, is_cut);
      return index;
    };
    gaps.push_back(
        {each, cut(program.modules, is_module), cut(program.keys, is_key)});
  }
  for (ModuleInfo& module : program.modules) {
    if (module.same_as && ir::IsUnder(*module.same_as, path))
      module.same_as.reset();
  }
  // Their names are for the new module's weights.
  std::set<std::string> keyless;
  for (const std::string& weight : loosened) {
    const WeightKey* key = FirstKeyOf(program, weight);
    if (key == nullptr) {
      keyless.insert(RenameWeight(program, weight, weight));
    } else if (ir::IsUnder(weight, path)) {
      RenameWeight(program, weight, std::string(key->key));
    }
  }
  for (; !gaps.empty(); gaps.pop_back()) {
    const Gap& gap = gaps.back();
    Graft(program, piece, gap.path, path, gap.module_index, gap.key_index);
  }
  std::ranges::find(program.modules, path, &ModuleInfo::path)
      ->metadata.insert(notes.begin(), notes.end());
  std::erase_if(keyless, [&](const std::string& weight) {
    return !program.weights.contains(weight);
  });
  return keyless;
}

absl::Status DropWeights(Program& program, const std::set<std::string>& names,
                         std::string_view path) {
  for (ir::Node* param : ParamsOf(program)) {
    if (!names.contains(param->name())) continue;
    if (!param->HasUsedResults()) {
      param->Erase();
      continue;
    }
    return absl::FailedPreconditionError(ir::Diagnostic(
        absl::StrCat("the module '", path, "' cannot be replaced as a whole"),
        param->result()->users().front()->origin,
        absl::StrCat("its weight '",
                     param->name().substr(0, param->name().rfind('#')),
                     "' is also needed here"),
        "replace its nodes, or change the model and capture it again"));
  }
  for (const std::string& name : names) program.weights.erase(name);
  return absl::OkStatus();
}

}  // namespace wick::editing
