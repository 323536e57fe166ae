#ifndef WICK_IR_CHECKPOINT_SAFETENSORS_H_
#define WICK_IR_CHECKPOINT_SAFETENSORS_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/dtype.h"

// The safetensors format, and the index that lists the shards of a checkpoint.
namespace wick::ir {

struct StoredTensor {
  std::string name;
  DType dtype = DType::kF32;
  std::vector<int64_t> sizes;
  std::string_view bytes;  // Dense and little-endian, at any alignment.
};

// Reads only the header. The results point into `file`.
absl::StatusOr<std::vector<StoredTensor>> ParseSafetensors(
    std::string_view file);

// What precedes the tensors' bytes, which follow in this order. Their `bytes`
// are ignored.
absl::StatusOr<std::string> SafetensorsHeader(
    std::span<const StoredTensor> tensors);

// The name of the file that holds each key.
using ShardIndex = std::map<std::string, std::string>;

absl::StatusOr<ShardIndex> ParseShardIndex(std::string_view text);
std::string ShardIndexText(const ShardIndex& index, int64_t total_bytes);

}  // namespace wick::ir

#endif  // WICK_IR_CHECKPOINT_SAFETENSORS_H_
