#ifndef WICK_RUNTIME_TREE_PYTHON_CODE_H_
#define WICK_RUNTIME_TREE_PYTHON_CODE_H_

#include <string>

#include "runtime/tree/layout.h"

namespace wick::tree {

// The methods of a module, for reading: one for each of its graphs, with the
// types of the values and the model's own lines.
std::string ReadableCode(const Layout& layout, int module, bool with_devices);

// Every function, for running: `def function_3(run, v0, v1)` returns a list.
// `run` has get(attribute), set(attribute, value), call(site, operands) and
// error(name, base, parts). A method's function first checks its inputs.
std::string RunnableCode(const Layout& layout);

}  // namespace wick::tree

#endif  // WICK_RUNTIME_TREE_PYTHON_CODE_H_
