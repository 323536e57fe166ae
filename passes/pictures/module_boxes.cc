#include "passes/pictures/module_boxes.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/layers.h"
#include "ir/module_calls.h"
#include "ir/module_patterns.h"
#include "ir/user_metadata.h"
#include "passes/pictures/labels.h"
#include "passes/pictures/sources.h"

namespace wick::pictures {
namespace {

// A module's name, as seen from the box around it.
std::string TitleOf(const std::string& path, const Box* around) {
  while (around->kind != Box::Kind::kModule) around = around->parent;
  if (around->path.empty() || path == around->path ||
      !ir::IsUnder(path, around->path)) {
    return path;
  }
  std::string name = path.substr(around->path.size() + 1);
  // A bare index says little.
  if (!name.empty() && absl::ascii_isdigit(name[0])) {
    return absl::StrCat(around->title, ".", name);
  }
  return name;
}

}  // namespace

ModuleBoxes::ModuleBoxes(const ir::Program& program, Diagram& diagram)
    : diagram_(diagram) {
  for (const ir::ModuleInfo& module : program.modules) {
    modules_[module.path] = &module;
  }
}

void ModuleBoxes::Describe(const std::string& path, Box& box) const {
  box.path = path;
  box.details.emplace_back("Module", ir::SelfPath(path));
  const auto module = modules_.find(path);
  if (module == modules_.end() || module->second->class_name.empty()) return;
  box.class_name = module->second->class_name;
  box.subtitle = ir::ShortClassName(box.class_name);
  box.is_standard_layer = ir::IsStandardLayer(*module->second);
  box.details.emplace_back("Class", box.class_name);
  NoteMetadata(ir::UserMetadataIn(module->second->metadata), box);
}

Box& ModuleBoxes::Enter(const ir::ModuleCall* call, Stack& stack) {
  std::vector<const ir::ModuleCall*> inward;
  for (; call != nullptr && call != stack[0].first; call = call->parent) {
    if (!call->path.empty()) inward.push_back(call);
  }
  std::ranges::reverse(inward);
  for (size_t level = 0; level < inward.size(); ++level) {
    const ir::ModuleCall* next = inward[level];
    if (level + 1 < stack.size() && stack[level + 1].first == next) continue;
    stack.resize(level + 1);
    Box& around = *stack.back().second;
    Box& box =
        diagram_.Add(around, Box::Kind::kModule, TitleOf(next->path, &around));
    Describe(next->path, box);
    stack.emplace_back(next, &box);
  }
  stack.resize(inward.size() + 1);
  return *stack.back().second;
}

const ir::ModuleCall* HomeOf(const ir::Node& node) {
  const ir::ModuleCall* home = node.origin.call;
  for (const auto& region : node.regions()) {
    for (const ir::Node* inner : ir::CollectPreOrder(*region)) {
      if (inner->origin.call != nullptr && IsDrawn(*inner)) {
        home = ir::CommonCaller(home, inner->origin.call);
      }
    }
  }
  return home;
}

void MergeSingleOperations(Box& box) {
  for (Box*& child : box.children) {
    MergeSingleOperations(*child);
    if (child->kind != Box::Kind::kModule || child->children.empty()) continue;
    Box& module = *child;
    Box& only = *module.children[0];
    module.location = only.location;
    if (module.children.size() > 1 || only.kind != Box::Kind::kOperation) {
      continue;
    }
    // Edges refer to the operation's box, so that is the one to keep.
    const bool is_plain = only.node->name().starts_with("aten.");
    only.subtitle =
        is_plain && !module.subtitle.empty() ? module.subtitle : only.title;
    only.kind = Box::Kind::kModule;
    only.title = module.title;
    only.path = module.path;
    only.class_name = module.class_name;
    std::erase_if(only.details,
                  [](const auto& detail) { return detail.first == "In"; });
    only.details.insert(only.details.begin(), module.details.begin(),
                        module.details.end());
    only.parent = &box;
    child = &only;
  }
}

}  // namespace wick::pictures
