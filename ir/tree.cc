#include "ir/tree.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace wick::ir {
namespace {

// In the order of the enum.
constexpr std::string_view kKindNames[] = {
    "_", "constant", "enum", "tuple", "list", "dict", "object", "opaque"};

}  // namespace

std::string_view NameOf(Tree::Kind kind) {
  return kKindNames[static_cast<int>(kind)];
}

std::optional<Tree::Kind> TreeKindNamed(std::string_view name) {
  for (const std::string_view& known : kKindNames) {
    if (known == name) return static_cast<Tree::Kind>(&known - kKindNames);
  }
  return std::nullopt;
}

std::string JoinPath(std::string_view root, std::string_view step) {
  return absl::StrCat(root, root.empty() ? "" : ".", step);
}

Tree Tree::Constant(Operand constant) {
  Tree tree = Of(Kind::kConstant);
  tree.constant = std::move(constant);
  return tree;
}

int Tree::CountLeaves() const {
  int count = kind == Kind::kLeaf;
  for (const Tree& child : children) count += child.CountLeaves();
  return count;
}

std::string Tree::StepTo(size_t child) const {
  if (keys.empty()) return absl::StrCat(child);
  const auto* text = keys[child].As<std::string>();
  return text != nullptr ? *text : keys[child].ToString();
}

void Tree::AppendLeafPaths(const std::string& root,
                           std::vector<std::string>& paths) const {
  if (kind == Kind::kLeaf) paths.push_back(root);
  // See ir/tree_forms.h for these two.
  const bool has_whole_paths = class_name == "wick:changes";
  const bool is_list_of_leaves = kind <= Kind::kList && keys.size() == 1 &&
                                 StepTo(0) == "*" && children.size() == 1 &&
                                 children[0].kind == Kind::kLeaf;
  if (is_list_of_leaves) return paths.push_back(root);
  for (size_t i = 0; i < children.size(); ++i) {
    children[i].AppendLeafPaths(
        JoinPath(has_whole_paths ? "" : root, StepTo(i)), paths);
  }
}

std::string Tree::ToString() const {
  if (kind == Kind::kConstant) return constant.ToString();
  std::string text = absl::StrCat(any_order ? "unordered " : "", NameOf(kind));
  if (is_container() && !constant.is_none()) {
    absl::StrAppend(&text, "<", Quote(class_name), ", ", constant.ToString(),
                    ">");
  } else if (!class_name.empty()) {
    absl::StrAppend(&text, "<", Quote(class_name), ">");
  }
  if (kind == Kind::kEnum)
    absl::StrAppend(&text, "(", constant.ToString(), ")");
  if (!is_container()) return text;
  text += "(";
  for (size_t i = 0; i < children.size(); ++i) {
    if (i > 0) text += ", ";
    if (!keys.empty()) absl::StrAppend(&text, keys[i].ToString(), ": ");
    text += children[i].ToString();
  }
  return text + ")";
}

}  // namespace wick::ir
