#ifndef WICK_IR_CHECKPOINT_SAVING_H_
#define WICK_IR_CHECKPOINT_SAVING_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "ir/program.h"

namespace wick::ir {

struct SaveWeightsOptions {
  // Whether quantized weights are stored as integers, in the "pack-quantized"
  // layout of compressed-tensors.
  bool packed = false;
  // A tensor that is larger gets a shard to itself.
  int64_t max_shard_bytes = 5'000'000'000;
  // The text of config.json, if not the one that capture has noted.
  std::optional<std::string> config;
};

// Writes the model's `state_dict` as safetensors, with tied weights once, and
// replaces the checkpoint that `folder` holds. It goes through a few MB at a
// time. On failure the folder is as it was, and a program that has the old
// files mapped keeps their contents.
absl::Status SaveWeights(const Program& program, const std::string& folder,
                         const SaveWeightsOptions& options = {});

// Fails unless the program's keys stand for the weights of its model.
absl::Status RequireModelsWeights(const Program& program);

}  // namespace wick::ir

#endif  // WICK_IR_CHECKPOINT_SAVING_H_
