#ifndef WICK_PASSES_ANALYSIS_PROFILE_PROFILE_H_
#define WICK_PASSES_ANALYSIS_PROFILE_PROFILE_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/analysis/profile/profile.pb.h"
#include "passes/analysis/registry.h"

namespace wick {

// Times each operator node, and sums the times by module and by operator. A run
// calls the program on each batch, from its starting state, and the figures are
// means over the runs.
absl::StatusOr<analysis::Report> AnalyzeProfile(
    const ir::Program& program, const ProfileOptions& options,
    const analysis::Examples& examples);

}  // namespace wick

#endif  // WICK_PASSES_ANALYSIS_PROFILE_PROFILE_H_
