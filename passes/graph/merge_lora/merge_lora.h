#ifndef WICK_PASSES_GRAPH_MERGE_LORA_MERGE_LORA_H_
#define WICK_PASSES_GRAPH_MERGE_LORA_MERGE_LORA_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Folds the adapters of `add_lora` into their layers' weights, as
// W + alpha / rank * B A, under the weights' own keys.
//
// W is the weight after its mask and quantizers, which then go, so that the
// results stay what they were without the adapters' dropout.
absl::StatusOr<bool> MergeLora(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_MERGE_LORA_MERGE_LORA_H_
