#ifndef WICK_PASSES_ANALYSIS_DIFF_DIFF_H_
#define WICK_PASSES_ANALYSIS_DIFF_DIFF_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/analysis/diff/diff.pb.h"
#include "passes/analysis/registry.h"

namespace wick {

// Runs both programs on each batch, with the same random numbers, and compares
// what their modules take and give, then their results, the inputs that they
// write to, and their state. It stops after the first batch on which they part.
//
// The figure "same" says whether they agree. If not, "module" names the first
// one whose work differs. Modules are matched by path, so those that one of the
// programs lacks or has fused are passed over.
absl::StatusOr<analysis::Report> Diff(const ir::Program& first,
                                      const ir::Program& second,
                                      const DiffOptions& options,
                                      const analysis::Examples& examples);

}  // namespace wick

#endif  // WICK_PASSES_ANALYSIS_DIFF_DIFF_H_
