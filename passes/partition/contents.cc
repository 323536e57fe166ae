// Finds the functions, modules, weights and states that pieces need.

#include "passes/partition/contents.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"

namespace wick {
namespace {

using Names = std::set<std::string>;

struct Contents {
  void Add(const ir::Program& program, const std::string& name) {
    if (!functions.insert(name).second) return;
    const ir::Function& function = *program.FindFunction(name);
    for (const ir::ModuleCall& call : function.calls) {
      if (!call.path.empty()) called.insert(call.path);
    }
    for (const ir::Node* node : ir::CollectPreOrder(function.body())) {
      using enum ir::NodeKind;
      if (node->kind() == kCall) Add(program, node->name());
      if (node->kind() == kParam) weights.insert(node->name());
      if (node->kind() == kReadState || node->kind() == kWriteState)
        states.insert(node->name());
    }
  }

  Names functions, called, weights, states;
};

std::string Above(const std::string& path) {
  const size_t dot = path.rfind('.');
  return dot == std::string::npos ? "" : path.substr(0, dot);
}

bool IsAtOrUnderAny(std::string path, const Names& outer) {
  while (!path.empty() && !outer.contains(path)) path = Above(path);
  return !path.empty();
}

void AddWithAncestors(std::string path, Names& paths) {
  while (paths.insert(path).second) path = Above(path);
}

}  // namespace

void partitioning::ListContents(const ir::Program& program, Piece& piece) {
  Contents contents;
  contents.Add(program, program.FindMethod(piece.method)->function);
  absl::flat_hash_set<std::string> listed;
  for (const ir::ModuleInfo& module : program.modules) {
    const std::string path = module.same_as.value_or(module.path);
    if (IsAtOrUnderAny(module.path, contents.called) &&
        listed.insert(path).second) {
      piece.submodules.push_back(path);
    }
  }
  piece.weights.assign(contents.weights.begin(), contents.weights.end());
  piece.states.assign(contents.states.begin(), contents.states.end());
}

absl::StatusOr<ir::Program> Partition::Extract(size_t first, size_t end) const {
  ir::Program part;
  part.metadata = program.metadata;
  part.frozen = program.frozen;
  Contents contents;
  Names own;
  for (size_t i = first; i < end; ++i) {
    part.methods.push_back(*program.FindMethod(pieces.at(i).method));
    contents.Add(program, part.methods.back().function);
    own.insert(pieces[i].submodules.begin(), pieces[i].submodules.end());
  }
  for (size_t i = 0; i < pieces.size(); ++i) {
    for (const std::string& name : pieces[i].states) {
      if ((i >= first && i < end) || !contents.states.contains(name)) continue;
      return absl::FailedPreconditionError(absl::StrCat(
          "pieces ", first, " and ", i, " both use the state '", name,
          "', so they cannot run apart; choose targets that hold all its uses, "
          "or capture the model without it, as with use_cache=False"));
    }
  }
  for (const auto& function : program.functions) {
    if (contents.functions.contains(function->name()))
      part.functions.push_back(function->Clone());
  }
  Names paths = {""};
  for (const std::string& path : own) AddWithAncestors(path, paths);
  for (const std::string& name : contents.states) {
    const ir::State& state = part.states[name] = program.states.at(name);
    if (state.initial_weight) contents.weights.insert(*state.initial_weight);
    AddWithAncestors(Above(name), paths);
  }
  for (const ir::WeightKey& key : program.keys) {
    if (own.contains(Above(key.key))) contents.weights.insert(key.weight);
  }
  for (const std::string& name : contents.weights)
    part.weights[name] = program.weights.at(name);
  for (const ir::WeightKey& key : program.keys) {
    if (!part.weights.contains(key.weight)) continue;
    part.keys.push_back(key);
    AddWithAncestors(Above(key.key), paths);
  }
  // From the last, since a module's first path comes before its others.
  for (auto at = program.modules.rbegin(); at != program.modules.rend(); ++at) {
    if (own.contains(Above(at->path))) paths.insert(at->path);
    if (at->same_as && paths.contains(at->path))
      AddWithAncestors(*at->same_as, paths);
  }
  std::ranges::copy_if(
      program.modules, std::back_inserter(part.modules),
      [&](const ir::ModuleInfo& each) { return paths.contains(each.path); });
  return part;
}

}  // namespace wick
