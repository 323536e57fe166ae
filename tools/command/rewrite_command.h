#ifndef WICK_TOOLS_COMMAND_REWRITE_COMMAND_H_
#define WICK_TOOLS_COMMAND_REWRITE_COMMAND_H_

#include <string>

#include "absl/status/status.h"

namespace wick::command {

struct RewriteFlags {
  std::string file;
  std::string pipeline = "control_flow";
  std::string output;
  std::string dump_directory;
  bool diff = false;
};

absl::Status Rewrite(const RewriteFlags& flags);

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_REWRITE_COMMAND_H_
