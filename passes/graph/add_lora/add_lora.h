#ifndef WICK_PASSES_GRAPH_ADD_LORA_ADD_LORA_H_
#define WICK_PASSES_GRAPH_ADD_LORA_ADD_LORA_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/graph/add_lora/add_lora.pb.h"

namespace wick {

// Gives linear layers low-rank adapters, and stops training all else.
//
//   linear(x, w, b)  =>  linear(x, w, b) + alpha / rank * dropout(x) A^T B^T
//
// B starts as zeros, so no result changes until the program is trained.
absl::StatusOr<bool> AddLora(ir::Program& program,
                             const AddLoraOptions& options);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_ADD_LORA_ADD_LORA_H_
