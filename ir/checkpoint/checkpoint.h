#ifndef WICK_IR_CHECKPOINT_CHECKPOINT_H_
#define WICK_IR_CHECKPOINT_CHECKPOINT_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "ir/weight.h"

namespace wick::ir {

inline constexpr const char* kSingleFileName = "model.safetensors";
inline constexpr const char* kIndexFileName = "model.safetensors.index.json";

// Tensors in mapped files, by key. Their memory may be out of alignment.
using Checkpoint = std::map<std::string, HostTensor>;

// Maps a safetensors file, the shards that an index lists, or what a folder
// holds, and adds their tensors. Reads only headers. A key that is there
// already is an error.
absl::Status AddToCheckpoint(const std::string& path, Checkpoint& checkpoint);

}  // namespace wick::ir

#endif  // WICK_IR_CHECKPOINT_CHECKPOINT_H_
