#ifndef WICK_PASSES_GRAPH_DCE_DCE_H_
#define WICK_PASSES_GRAPH_DCE_DCE_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/graph/dce/dce.pb.h"

namespace wick {

// Removes nodes whose results are unused and that have no effect, what an
// `if` or a `loop` hands on in vain, and the weights that nothing reads. Until
// a program is frozen it keeps the model's whole `state_dict`. An operator that
// is removed no longer rejects bad operands.
absl::StatusOr<bool> Dce(ir::Program& program, const DceOptions& options);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_DCE_DCE_H_
