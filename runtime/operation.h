#ifndef WICK_RUNTIME_OPERATION_H_
#define WICK_RUNTIME_OPERATION_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ATen/core/ivalue.h"
#include "absl/status/status.h"

namespace wick::runtime {

using Stack = std::vector<c10::IValue>;

// Replaces a node's operands, which are all that is on the stack, with its
// results. It may throw what LibTorch throws. Any thread may call it.
using Operation = std::function<absl::Status(Stack&)>;

// Sends what a program has on the device `from` to another one.
struct DeviceMap {
  c10::Device Map(const std::string& device) const {
    return to && device == from ? *to : c10::Device(device);
  }

  std::string from;
  std::optional<c10::Device> to;
};

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_OPERATION_H_
