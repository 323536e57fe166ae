#ifndef WICK_TOOLS_COMMAND_PARTITION_COMMAND_H_
#define WICK_TOOLS_COMMAND_PARTITION_COMMAND_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace wick::command {

struct PartitionFlags {
  std::string program;
  std::vector<std::string> targets;
  int targets_per_piece = 1;
  std::string method;
  std::string output;  // A folder, or empty.
  std::vector<std::string> libraries;
};

absl::Status ListPieces(const PartitionFlags& flags);

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_PARTITION_COMMAND_H_
