#include "passes/analysis/places.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "ir/module_calls.h"
#include "ir/module_patterns.h"
#include "ir/python_calls.h"
#include "ir/support/spelling.h"
#include "ir/support/status_macros.h"

namespace wick::analysis {

absl::StatusOr<const ir::Method*> FindMethod(const ir::Program& program,
                                             std::string_view name) {
  std::vector<std::string> names;
  names.reserve(program.methods.size());
  for (const ir::Method& method : program.methods) {
    if (name.empty() || method.name == name) return &method;
    names.push_back(method.name);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the program has no method '", name, "'", DidYouMean(name, names)));
}

std::string ModuleOf(const ir::Node& node) {
  return node.origin.call != nullptr ? node.origin.call->path : "";
}

Cell SourceOf(const ir::Node& node) {
  const auto& location = node.origin.location;
  if (location == nullptr) return {};
  return absl::StrCat(location->file, ":", location->line);
}

std::string OperationOf(const ir::Node& node) {
  switch (node.kind()) {
    using enum ir::NodeKind;
    case kOperator:
      return node.IsOperator(ir::kPythonCall)
                 ? absl::StrCat("python.", ir::CalleeOf(node))
                 : node.name().substr(0, node.name().rfind('.'));
    case kPrimitive:
      return absl::StrCat("prim.", ir::NameOf(*node.primitive()));
    case kParam:
      return "param";
    case kReadState:
      return "read";
    case kWriteState:
      return "write";
    case kCall:
      return "call";
    case kGuard:
      return "guard";
    case kRaise:
      return "raise";
    case kIf:
      return "if";
    case kLoop:
      return "loop";
    case kYield:
      break;
  }
  return "yield";
}

ModuleIndex::ModuleIndex(const ir::Program& program) : program_(program) {
  Add("", "");
  for (const ir::ModuleInfo& module : program.modules) {
    if (!module.same_as) Add(module.path, module.class_name);
  }
  for (const auto& function : program.functions) {
    for (const ir::ModuleCall& call : function->calls) Add(call.path, "");
  }
}

void ModuleIndex::Add(const std::string& path, std::string_view class_name) {
  const auto [entry, is_new] = numbers_.emplace(path, size());
  if (is_new) {
    paths_.push_back(path);
    classes_.emplace_back();
  }
  if (!class_name.empty()) {
    classes_[entry->second] = ir::ShortClassName(class_name);
  }
}

int ModuleIndex::Find(std::string_view path) const {
  const auto found = numbers_.find(path);
  return found == numbers_.end() ? -1 : found->second;
}

bool ModuleIndex::IsLeaf(int module) const {
  if (module == 0) return size() == 1;
  const auto next = numbers_.lower_bound(paths_[module] + ".");
  return next == numbers_.end() || !ir::IsUnder(next->first, paths_[module]);
}

std::vector<int> ModuleIndex::Around(const ir::Node& node,
                                     std::span<const int> outer) const {
  std::vector<int> modules(outer.begin(), outer.end());
  modules.push_back(0);
  for (const ir::ModuleCall* call = node.origin.call; call != nullptr;
       call = call->parent) {
    modules.push_back(Find(call->path));
    // A module that another one borrows does no work for its holder.
    if (call->parent == nullptr ||
        !ir::IsUnder(call->path, call->parent->path)) {
      continue;
    }
    for (size_t dot = call->path.find('.', call->parent->path.size() + 1);
         dot != std::string::npos; dot = call->path.find('.', dot + 1)) {
      modules.push_back(Find(std::string_view(call->path).substr(0, dot)));
    }
  }
  std::erase(modules, -1);
  std::ranges::sort(modules);
  modules.erase(std::unique(modules.begin(), modules.end()), modules.end());
  return modules;
}

absl::StatusOr<std::vector<int>> ModuleIndex::Choose(
    std::span<const std::string> patterns, int depth) const {
  WICK_ASSIGN_OR_RETURN(const std::set<std::string> named,
                        ir::SelectModules(program_, patterns));
  std::vector<int> chosen;
  for (int module = 0; module < size(); ++module) {
    const std::string& own = paths_[module];
    const int64_t level = own.empty() ? 0 : std::ranges::count(own, '.') + 1;
    if ((patterns.empty() || named.contains(own)) &&
        (depth < 0 || level <= depth)) {
      chosen.push_back(module);
    }
  }
  return chosen;
}

}  // namespace wick::analysis
