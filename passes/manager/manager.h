#ifndef WICK_PASSES_MANAGER_MANAGER_H_
#define WICK_PASSES_MANAGER_MANAGER_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/manager/pipeline.h"

namespace wick {

namespace syntax {
struct Node;
}

struct PassReport {
  std::string pass;
  bool changed = false;
  double seconds = 0;
};

struct ManagerOptions {
  // If not empty, a folder that gets the text form before the first pass and
  // after each change.
  std::string dump_directory;
  // If not null, gets an entry for each run of a pass.
  std::vector<PassReport>* reports = nullptr;
};

// Returns a transformed copy of `program`. It verifies after each change, and a
// failure names the pass at fault. If the result is frozen, it no longer shares
// weights that someone else could write to.
absl::StatusOr<ir::Program> RunPipeline(const ir::Program& program,
                                        const Pipeline& pipeline,
                                        const ManagerOptions& options = {});

// Gives the text of a syntax tree, as `parser::Print` does.
using SourcePrinter = absl::FunctionRef<std::string(const syntax::Node&)>;

// Transforms `tree` in place with source passes. `print` serves the dumps.
// After a failure, the tree may be partly transformed.
absl::Status RunPipeline(syntax::Tree& tree, const Pipeline& pipeline,
                         SourcePrinter print,
                         const ManagerOptions& options = {});

}  // namespace wick

#endif  // WICK_PASSES_MANAGER_MANAGER_H_
