#ifndef WICK_PASSES_EDITOR_REPLACEMENT_H_
#define WICK_PASSES_EDITOR_REPLACEMENT_H_

#include <vector>

#include "absl/status/status.h"
#include "ir/program.h"
#include "passes/editor/splicing.h"
#include "passes/editor/writes.h"

// The edits that take something out of a graph. After a failure of any but
// Erase, the program may be half changed.
namespace wick::editing {

// Has `users` read `heir` in the place of `value`. They must all see `heir`.
absl::Status Redirect(ir::Value& value, ir::Value& heir,
                      const std::vector<ir::Node*>& users);

// Fails if another node needs one of them, or relies on its check. A write that
// others can see needs `force`.
absl::Status Erase(const std::vector<ir::Node*>& nodes, bool force);

// A captured piece that is to take over.
struct Successor {
  const ir::Program& piece;
  std::vector<ir::Value*> inputs;
  std::string module_path;  // As in Site.
  const SizeRule& rule;
  bool force = false;  // As for Erase.
};

absl::Status ReplaceNode(ir::Program& program, ir::Node& node,
                         const Successor& successor);
// It invalidates all pointers to the function's calls.
absl::Status ReplaceCall(ir::Program& program, ir::Function& function,
                         const ir::ModuleCall& call,
                         const Successor& successor);

}  // namespace wick::editing

#endif  // WICK_PASSES_EDITOR_REPLACEMENT_H_
