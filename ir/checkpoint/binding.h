#ifndef WICK_IR_CHECKPOINT_BINDING_H_
#define WICK_IR_CHECKPOINT_BINDING_H_

#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"

// Gives a program's weights their numbers. On failure it is left as it was.
namespace wick::ir {

struct BindOptions {
  // Whether weights that the source lacks may stay as they are.
  bool allow_missing = false;
};

// Binds to safetensors files, indices of shards, or folders of them. They are
// mapped, and must not be written to while the program lives. Floats of another
// dtype are converted when they are first used.
//
// Returns the keys that the program has no use for.
absl::StatusOr<std::vector<std::string>> BindCheckpoint(
    Program& program, std::span<const std::string> paths,
    const BindOptions& options = {});

// The same for tensors in memory, which are shared. Each is named by a key, or
// by its name in the program if it has no key.
absl::StatusOr<std::vector<std::string>> BindWeights(
    Program& program, const std::map<std::string, Weight>& given,
    const BindOptions& options = {});

// Adds buffers that no node reads, or replaces those that have these keys.
absl::Status SetTransientBuffers(Program& program,
                                 const std::map<std::string, Weight>& buffers);

// Fails if a weight that a call needs has no numbers, and says what to do.
absl::Status RequireBound(const Program& program);

}  // namespace wick::ir

#endif  // WICK_IR_CHECKPOINT_BINDING_H_
