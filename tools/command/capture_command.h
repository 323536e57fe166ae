#ifndef WICK_TOOLS_COMMAND_CAPTURE_COMMAND_H_
#define WICK_TOOLS_COMMAND_CAPTURE_COMMAND_H_

#include "absl/status/status.h"
#include "tools/command/commands.h"

namespace wick::command {

// As Capture, but builds the model on the meta device.
absl::Status CaptureWithoutWeights(const CaptureFlags& flags);

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_CAPTURE_COMMAND_H_
