#ifndef WICK_RUNTIME_TREE_SIGNATURE_H_
#define WICK_RUNTIME_TREE_SIGNATURE_H_

#include "absl/status/status.h"
#include "runtime/tree/layout.h"

namespace wick::tree {

// Fills in the trees and the method of a site. Without a recorded signature, a
// module takes its function's arguments by position, and gives one result bare
// and several in a list. What wick cannot look into is shown as None.
absl::Status DescribeSignature(const ir::ModuleInfo& module,
                               const ir::Function& callee, Site& site);

}  // namespace wick::tree

#endif  // WICK_RUNTIME_TREE_SIGNATURE_H_
