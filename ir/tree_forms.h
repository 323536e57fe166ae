#ifndef WICK_IR_TREE_FORMS_H_
#define WICK_IR_TREE_FORMS_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "ir/tree.h"

// The trees that say more than how values nest.
namespace wick::ir {

// A list or a tuple of any length has one child, under this key, which stands
// for every item. Each of its leaves is a list, with an entry for each item.
inline constexpr std::string_view kEachItem = "*";

inline Tree Repeated(Tree::Kind kind, Tree item) {
  Tree tree = Tree::Of(kind);
  tree.keys.emplace_back(std::string(kEachItem));
  tree.children.push_back(std::move(item));
  return tree;
}

inline bool IsRepeated(const Tree& tree) {
  return tree.kind <= Tree::Kind::kList && tree.keys.size() == 1 &&
         tree.StepTo(0) == kEachItem;
}

// The path of one entry of such a leaf: "images.2", "output.2.boxes".
inline std::string PathOfItem(std::string path, size_t index) {
  const size_t star = (path + ".").find(".*.");
  return star == path.npos ? JoinPath(path, std::to_string(index))
                           : path.replace(star + 1, 1, std::to_string(index));
}

// A class that is held as a value is a member of this "enum".
inline constexpr std::string_view kClassOfClasses = "builtins:type";

// The class of a method's result that also holds arguments which the call has
// changed. Its first child is the real result; each key is a whole path.
inline constexpr std::string_view kResultAndChanges = "wick:changes";

inline bool HasChanges(const Tree& result) {
  return result.class_name == kResultAndChanges && !result.children.empty();
}

// A container in a result may be one that the caller has passed in.
struct Argument {
  std::string path;
  bool is_changed = false;  // If so, the caller's gets the result's children.
};

inline void MarkAs(Tree& container, const Argument& argument) {
  container.constant = Operand::List{argument.path, argument.is_changed};
}

inline std::optional<Argument> ArgumentBehind(const Tree& tree) {
  const auto* mark = tree.constant.As<Operand::List>();
  if (!tree.is_container() || mark == nullptr || mark->size() != 2 ||
      (*mark)[0].As<std::string>() == nullptr) {
    return std::nullopt;
  }
  return Argument{*(*mark)[0].As<std::string>(), (*mark)[1] == true};
}

}  // namespace wick::ir

#endif  // WICK_IR_TREE_FORMS_H_
