#ifndef WICK_PASSES_GRAPH_BAKE_QUANTIZERS_BAKE_QUANTIZERS_H_
#define WICK_PASSES_GRAPH_BAKE_QUANTIZERS_BAKE_QUANTIZERS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Puts the numbers that `quantize` gives weights and biases into the weights
// themselves, under their own keys. Results, masks and notes stay as they are.
//
//   linear(x, fake_quantize(w), b)  =>  linear(x, w', b)
absl::StatusOr<bool> BakeQuantizers(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_BAKE_QUANTIZERS_BAKE_QUANTIZERS_H_
