#ifndef WICK_IR_PYTHON_CALLS_H_
#define WICK_IR_PYTHON_CALLS_H_

#include <string>
#include <string_view>
#include <vector>

#include "ir/program.h"

namespace wick::ir {

// The operator for what capture has left to Python. Only the Python package
// registers it, and like any outside `aten` it may do anything. Its first
// three operands are the name of what it calls, why that was not captured, and
// a recipe that puts the other operands together into Python's arguments.
inline constexpr std::string_view kPythonCall = "python.call.default";

std::vector<const Node*> FindPythonCalls(const Program& program);

// For such a node; empty if it is malformed.
std::string CalleeOf(const Node& call);
std::string ReasonForPython(const Node& call);
std::string RecipeOf(const Node& call);

}  // namespace wick::ir

#endif  // WICK_IR_PYTHON_CALLS_H_
