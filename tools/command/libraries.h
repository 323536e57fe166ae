#ifndef WICK_TOOLS_COMMAND_LIBRARIES_H_
#define WICK_TOOLS_COMMAND_LIBRARIES_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace wick::command {

// Loads shared libraries for good, so that they register their operators. Ends
// the process with a message if one throws as it starts.
absl::Status LoadLibraries(const std::vector<std::string>& paths);

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_LIBRARIES_H_
