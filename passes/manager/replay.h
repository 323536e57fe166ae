#ifndef WICK_PASSES_MANAGER_REPLAY_H_
#define WICK_PASSES_MANAGER_REPLAY_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "passes/manager/manager.h"

namespace wick {

// As RunPipeline, but a pass that fails or throws leaves the program and the
// pipeline on disk, and the error ends with the command that runs them again.
// They go to the dump folder, or else to a temporary one, which gets large
// weights only as their types. `command` starts that line; if empty, the line
// is Python.
absl::StatusOr<ir::Program> RunPipelineWithReplay(
    const ir::Program& program, const Pipeline& pipeline,
    const ManagerOptions& options = {}, std::string_view command = "wick opt");

}  // namespace wick

#endif  // WICK_PASSES_MANAGER_REPLAY_H_
