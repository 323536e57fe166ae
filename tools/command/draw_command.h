#ifndef WICK_TOOLS_COMMAND_DRAW_COMMAND_H_
#define WICK_TOOLS_COMMAND_DRAW_COMMAND_H_

#include <string>

#include "absl/status/status.h"
#include "passes/pictures/draw.h"
#include "tools/command/loading.h"

namespace wick::command {

struct DrawFlags {
  std::string program;
  std::string output;  // Empty for an SVG file named after the program.
  DrawOptions options;
  LoadFlags load;
};

absl::Status DrawProgram(const DrawFlags& flags);

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_DRAW_COMMAND_H_
