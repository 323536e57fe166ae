#ifndef WICK_IR_CHECKPOINT_PACKING_H_
#define WICK_IR_CHECKPOINT_PACKING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "ir/support/files.h"

// The "pack-quantized" layout of compressed-tensors.
//
// A program holds a quantized weight K, of shape [out, in], in its own dtype:
// (q - zero_point) * scale, computed in float32 and rounded, where q is a
// signed integer. Beside it stand the transient buffers
//   K_scale       [out, groups], in K's dtype
//   K_bits        a 0-d int64, 4 or 8
//   K_zero_point  [out, groups] of int8, unless it is zero
namespace wick::ir {

struct QuantizedWeight {
  std::string key;
  std::string module;  // Its path.
  int bits = 4;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t groups = 1;
  Weight weight;
  Weight scale;
  std::optional<Weight> zero_point;

  // The int32 words that hold that many integers.
  int64_t WordsFor(int64_t count) const { return (count * bits + 31) / 32; }
};

// Fails for one that transformers could not load packed.
absl::StatusOr<std::vector<QuantizedWeight>> FindQuantizedWeights(
    const Program& program);

bool IsLinearLayer(const ModuleInfo& module);

// [rows, WordsFor(columns)]. Fails unless they give the weight back exactly.
absl::Status AppendPackedIntegers(const QuantizedWeight& quantized,
                                  const AppendBytes& append);
// [WordsFor(rows), groups].
absl::Status AppendPackedZeroPoints(const QuantizedWeight& quantized,
                                    const AppendBytes& append);

}  // namespace wick::ir

#endif  // WICK_IR_CHECKPOINT_PACKING_H_
