#include "frontend/pt2/input_paths.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace wick::pt2 {
namespace {

using Kind = Expression::Kind;

// The "x" of `L['x']`. Null for any other path.
const std::string* RootNameOf(const Expression& path) {
  if (path.kind != Kind::kIndex || !path.parts[0].Is(Kind::kName, "L")) {
    return nullptr;
  }
  return path.parts[1].constant.As<std::string>();
}

}  // namespace

InputPaths::InputPaths(const ir::Method& method,
                       const std::vector<UserInput>& inputs)
    : method_(method), inputs_(inputs), names_(method.InputPaths()) {
  for (const UserInput& input : inputs) {
    if (input.operand.value()) leaves_.push_back(input.operand.value());
  }
}

const std::string& InputPaths::NameOf(const ir::Value* input) const {
  return names_[std::ranges::find(leaves_, input) - leaves_.begin()];
}

std::optional<InputPaths::Place> InputPaths::FindParameter(
    const std::string& name) const {
  size_t leaf = 0;
  for (const ir::Parameter& parameter : method_.parameters) {
    if (parameter.name == name) return Place{&parameter.tree, leaf};
    leaf += parameter.tree.CountLeaves();
  }
  return std::nullopt;
}

std::optional<InputPaths::Place> InputPaths::FindPlace(
    const Expression& path) const {
  if (const std::string* name = RootNameOf(path)) return FindParameter(*name);
  if (path.kind != Kind::kIndex && path.kind != Kind::kAttribute) return {};
  const ir::Operand key =
      path.kind == Kind::kIndex ? path.parts[1].constant : path.name;
  const std::optional<Place> parent = FindPlace(path.parts[0]);
  if (!parent) {
    // Each item of `*args` or `**kwargs` has become a parameter of its own.
    const std::string* starred = RootNameOf(path.parts[0]);
    if (starred == nullptr) return {};
    return FindParameter(key.As<std::string>()
                             ? *key.As<std::string>()
                             : absl::StrCat(*starred, "_", key.ToString()));
  }
  const ir::Tree& tree = *parent->tree;
  // The int of a dynamic argument is held in a wrapper.
  if (tree.kind == ir::Tree::Kind::kLeaf && key == "val") return parent;
  size_t leaf = parent->first_leaf;
  for (size_t i = 0; i < tree.children.size(); ++i) {
    if ((!tree.keys.empty() && tree.keys[i] == key) ||
        (tree.kind <= ir::Tree::Kind::kList &&
         key == static_cast<int64_t>(i))) {
      return Place{&tree.children[i], leaf};
    }
    leaf += tree.children[i].CountLeaves();
  }
  return {};
}

std::optional<ir::Operand> InputPaths::Find(const Expression& path) const {
  if (const std::optional<Place> place = FindPlace(path)) {
    if (place->tree->kind == ir::Tree::Kind::kConstant)
      return place->tree->constant;
    if (place->tree->kind == ir::Tree::Kind::kLeaf)
      return leaves_[place->first_leaf];
    return std::nullopt;
  }
  // Strict export numbers the leaves.
  if (path.kind != Kind::kIndex) return std::nullopt;
  const std::string* root = RootNameOf(path.parts[0]);
  const auto* index = path.parts[1].constant.As<int64_t>();
  if (root == nullptr || *root != "flat_args" || index == nullptr ||
      *index < 0 || std::cmp_greater_equal(*index, inputs_.size())) {
    return std::nullopt;
  }
  return inputs_[*index].operand;
}

}  // namespace wick::pt2
