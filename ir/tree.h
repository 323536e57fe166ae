#ifndef WICK_IR_TREE_H_
#define WICK_IR_TREE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/operand.h"

namespace wick::ir {

// How values nest in an argument or a result. The leaves are tensors and
// numbers, which travel apart, in depth-first order.
struct Tree {
  enum class Kind {
    kLeaf,
    kConstant,  // None, a string, a dtype, or a number that was fixed.
    kEnum,      // `constant` is the member's name.
    kTuple,     // A named tuple also has keys and a class.
    kList,
    kDict,
    kObject,  // A dataclass.
    kOpaque,  // Something that wick does not look into.
  };

  static Tree Of(Kind kind) {
    Tree tree;
    tree.kind = kind;
    return tree;
  }
  static Tree Constant(Operand constant);

  bool is_container() const {
    return kind >= Kind::kTuple && kind <= Kind::kObject;
  }
  int CountLeaves() const;
  // The name of a child in a path: its key, or else its index.
  std::string StepTo(size_t child) const;
  // The path of each leaf, such as "output.0" or "batch.pose.velocity".
  void AppendLeafPaths(const std::string& root,
                       std::vector<std::string>& paths) const;
  std::string ToString() const;

  friend bool operator==(const Tree&, const Tree&) = default;

  Kind kind = Kind::kLeaf;
  std::string class_name;  // "module:QualifiedName", or empty for a builtin.
  Operand constant;
  std::vector<Operand> keys;  // One per child, or none.
  std::vector<Tree> children;
  // For a dict: the model does the same in any order of the keys.
  bool any_order = false;
};

std::string_view NameOf(Tree::Kind kind);
std::optional<Tree::Kind> TreeKindNamed(std::string_view name);

// "a" and "b" give "a.b"; an empty `root` gives "b".
std::string JoinPath(std::string_view root, std::string_view step);

}  // namespace wick::ir

#endif  // WICK_IR_TREE_H_
