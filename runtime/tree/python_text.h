#ifndef WICK_RUNTIME_TREE_PYTHON_TEXT_H_
#define WICK_RUNTIME_TREE_PYTHON_TEXT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/graph.h"

// Spells constants and single nodes as Python. Nothing that a file can hold
// becomes anything but a literal or the name of a registered operator.
namespace wick::tree {

using NameOfValue = absl::FunctionRef<std::string(const ir::Value*)>;

bool IsIdentifier(std::string_view text);
std::string StringLiteral(std::string_view text);
std::string Spell(const ir::Operand& operand, NameOfValue name_of);
// For an operator or a primitive.
std::string SpellExpression(const ir::Node& node, NameOfValue name_of);

}  // namespace wick::tree

#endif  // WICK_RUNTIME_TREE_PYTHON_TEXT_H_
