#ifndef WICK_IR_CHECKPOINT_MODEL_CONFIG_H_
#define WICK_IR_CHECKPOINT_MODEL_CONFIG_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/checkpoint/packing.h"
#include "ir/program.h"

namespace wick::ir {

// A key of Program::metadata: the text of the captured model's config.json.
inline constexpr const char* kModelConfig = "wick.config";

// The text of `config`, with a quantization_config for just these weights.
absl::StatusOr<std::string> ConfigFor(std::string_view config,
                                      const Program& program,
                                      std::span<const QuantizedWeight> packed);

}  // namespace wick::ir

#endif  // WICK_IR_CHECKPOINT_MODEL_CONFIG_H_
