#include "passes/pictures/folding.h"

#include <algorithm>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"

namespace wick::pictures {
namespace {

using Kind = Box::Kind;

// The boxes that one can take in, on a few screens.
constexpr int kReadable = 56;
// With no more than these, a picture says too little.
constexpr int kSparse = 12;

int CountShown(const Box& box) {
  if (!box.is_open) return 1;
  int count = 0;
  for (const Box* child : box.children) count += CountShown(*child);
  return count;
}

bool HasSubmodules(const Box& box) {
  return std::ranges::any_of(box.children, [](const Box* child) {
    return child->kind == Kind::kModule || HasSubmodules(*child);
  });
}

// Few users care how PyTorch itself computes a layer.
bool IsStandardLayer(const Box& box) {
  return box.is_standard_layer && !HasSubmodules(box);
}

// Sets each box that has children to be open or not.
void OpenWhere(Box& box, int level,
               absl::FunctionRef<bool(const Box&, int level)> opens) {
  box.is_open = !box.children.empty() && opens(box, level);
  for (Box* child : box.children) {
    OpenWhere(*child, level + (box.kind == Kind::kModule ? 1 : 0), opens);
  }
}

void CollectFoldedModules(const Box& box, std::vector<Box*>& found) {
  for (Box* child : box.children) {
    if (child->is_open) {
      CollectFoldedModules(*child, found);
    } else if (child->kind == Kind::kModule && !child->children.empty()) {
      found.push_back(child);
    }
  }
}

// Opens one more level: all its modules if they fit, and else the first of each
// sort. Returns whether it opened any.
bool OpenLevel(Box& top, absl::FunctionRef<bool(const Box&)> may_open,
               std::set<const Box*>& passed_over) {
  std::vector<Box*> modules;
  CollectFoldedModules(top, modules);
  std::erase_if(modules, [&](const Box* module) {
    return !may_open(*module) || !passed_over.insert(module).second;
  });
  for (Box* module : modules) module->is_open = true;
  if (CountShown(top) <= kReadable) return !modules.empty();
  for (Box* module : modules) module->is_open = false;
  bool opened = false;
  std::set<std::pair<std::string, size_t>> sorts;
  for (Box* module : modules) {
    if (!sorts.emplace(module->class_name, module->children.size()).second) {
      continue;
    }
    module->is_open = true;
    module->is_open = CountShown(top) <= kReadable;
    opened |= module->is_open;
  }
  return opened;
}

void OpenWhatIsReadable(Diagram& diagram) {
  Box& top = *diagram.top;
  const auto is_outermost = [&](const Box& box) {
    return &box == &top || &box == diagram.subject;
  };
  OpenWhere(top, 0, [&](const Box& box, int) {
    return is_outermost(box) || !IsStandardLayer(box);
  });
  if (CountShown(top) <= kReadable) return;
  OpenWhere(top, 0, [&](const Box& box, int) {
    return is_outermost(box) || (box.kind != Kind::kModule && !box.is_bundle());
  });
  std::set<const Box*> passed_over;
  while (OpenLevel(top, HasSubmodules, passed_over)) {
  }
  if (CountShown(top) <= kSparse) {
    OpenLevel(top, std::not_fn(IsStandardLayer), passed_over);
  }
}

// Only bundles in plain view go. The others help when their module is unfolded.
void DissolveOpenBundles(Box& box, bool is_shown) {
  for (Box* child : std::exchange(box.children, {})) {
    DissolveOpenBundles(*child, is_shown && child->is_open);
    if (child->is_bundle() && child->is_open && is_shown) {
      for (Box* inner : child->children) box.Adopt(*inner);
    } else {
      child->is_open &= !child->is_bundle();
      box.Adopt(*child);
    }
  }
}

}  // namespace

void Unfold(Diagram& diagram, std::optional<int> depth) {
  if (depth) {
    OpenWhere(*diagram.top, -1, [&](const Box& box, int level) {
      return box.kind != Kind::kModule || level < *depth;
    });
  } else {
    OpenWhatIsReadable(diagram);
  }
  DissolveOpenBundles(*diagram.top, true);
}

}  // namespace wick::pictures
