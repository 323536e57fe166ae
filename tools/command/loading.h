#ifndef WICK_TOOLS_COMMAND_LOADING_H_
#define WICK_TOOLS_COMMAND_LOADING_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick::command {

struct LoadFlags {
  std::vector<std::string> libraries;
  bool allow_unsafe_operators = false;
};

// Reads a .wick or .pt2 file. The libraries come first and stay for good, so
// that they register their operators; if one throws as it starts, the process
// ends with a message.
absl::StatusOr<ir::Program> Load(const std::string& path,
                                 const LoadFlags& flags);

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_LOADING_H_
