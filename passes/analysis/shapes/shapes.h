#ifndef WICK_PASSES_ANALYSIS_SHAPES_SHAPES_H_
#define WICK_PASSES_ANALYSIS_SHAPES_SHAPES_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/analysis/registry.h"
#include "passes/analysis/shapes/shapes.pb.h"

namespace wick {

// Lists the shapes and dtypes of what each module and each node takes and
// gives, in terms of the inputs' sizes. Nodes on a side that the sizes rule out
// are left out, and those in a loop are as on its first turn. `examples` may be
// null.
absl::StatusOr<analysis::Report> AnalyzeShapes(
    const ir::Program& program, const ShapesOptions& options,
    const analysis::Examples* examples);

}  // namespace wick

#endif  // WICK_PASSES_ANALYSIS_SHAPES_SHAPES_H_
