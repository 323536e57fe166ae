#ifndef WICK_FRONTEND_PT2_MODULE_CALLS_H_
#define WICK_FRONTEND_PT2_MODULE_CALLS_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "frontend/pt2/builder.h"
#include "frontend/pt2/module_tree.h"
#include "ir/graph.h"

namespace wick::pt2 {

// A module stack that puts a node in the root.
inline constexpr std::string_view kRootStack = "root,,";

// Fills in the trees and leaves of a new call. `name` is the file's own for it:
// "" for the root, or "block@1".
using DescribeCall =
    absl::FunctionRef<void(const std::string& name, ir::ModuleCall& call)>;

// Records the calls of `function`, and gives each node its own. The nodes of
// one call lie together, and those in a region share the call of its node. The
// exported model is the module at `root`.
void AssignModuleCalls(ir::Function& function, const ModuleStacks& stacks,
                       const ModuleTree& tree, const std::string& root,
                       DescribeCall describe);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_MODULE_CALLS_H_
