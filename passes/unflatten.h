#ifndef WICK_PASSES_UNFLATTEN_H_
#define WICK_PASSES_UNFLATTEN_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "runtime/module_tree.h"

namespace wick {

// Runs the pipeline "unflatten" on a copy of `program`, and returns the root of
// a tree of modules for the outcome.
absl::StatusOr<InterpreterModule> Unflatten(const ir::Program& program,
                                            const ModuleOptions& options = {});

}  // namespace wick

#endif  // WICK_PASSES_UNFLATTEN_H_
