#include "ir/python_calls.h"

namespace wick::ir {
namespace {

std::string TextAt(const Node& node, size_t index) {
  const std::string* text = index < node.operands().size()
                                ? node.operand(index).As<std::string>()
                                : nullptr;
  return text != nullptr ? *text : "";
}

}  // namespace

std::vector<const Node*> FindPythonCalls(const Program& program) {
  std::vector<const Node*> calls;
  for (const auto& function : program.functions) {
    for (const Node* node : CollectPreOrder(function->body())) {
      if (node->IsOperator(kPythonCall)) calls.push_back(node);
    }
  }
  return calls;
}

std::string CalleeOf(const Node& call) { return TextAt(call, 0); }
std::string ReasonForPython(const Node& call) { return TextAt(call, 1); }
std::string RecipeOf(const Node& call) { return TextAt(call, 2); }

}  // namespace wick::ir
