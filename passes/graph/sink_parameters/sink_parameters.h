#ifndef WICK_PASSES_GRAPH_SINK_PARAMETERS_SINK_PARAMETERS_H_
#define WICK_PASSES_GRAPH_SINK_PARAMETERS_SINK_PARAMETERS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Has a module's function read its own weights, rather than take them.
//
//   %w = param "fc.weight"            func @self.fc(%x) {
//   %y = call @self.fc(%x, %w)    =>    %w = param "fc.weight"
//
// A weight that the model's own code passes to the module stays an argument.
// So does any argument of a function that is called from several places.
absl::StatusOr<bool> SinkParameters(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_SINK_PARAMETERS_SINK_PARAMETERS_H_
