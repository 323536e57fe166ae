#ifndef WICK_PASSES_GRAPH_QUANTIZE_QUANTIZE_H_
#define WICK_PASSES_GRAPH_QUANTIZE_QUANTIZE_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/graph/quantize/quantize.pb.h"

namespace wick {

// Rounds the operands of the nodes that the rules pick to narrower formats,
// which it simulates in the operands' own dtypes.
//
//   linear(x, w, b)  =>  linear(fake_quantize(x), fake_quantize(w), b)
//
// Gradients pass straight through. Each node's metadata says its formats.
absl::StatusOr<bool> Quantize(ir::Program& program,
                              const QuantizeOptions& options);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_QUANTIZE_QUANTIZE_H_
