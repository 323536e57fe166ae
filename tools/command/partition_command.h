#ifndef WICK_TOOLS_COMMAND_PARTITION_COMMAND_H_
#define WICK_TOOLS_COMMAND_PARTITION_COMMAND_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tools/command/loading.h"

namespace wick::command {

struct PartitionFlags {
  std::string program;
  std::vector<std::string> targets;
  int targets_per_piece = 1;
  std::string method;
  std::string output;  // A folder, or empty.
  LoadFlags load;
  bool json = false;
};

absl::Status ListPieces(const PartitionFlags& flags);

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_PARTITION_COMMAND_H_
