#include "tools/command/draw_command.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "frontend/pt2/load.h"
#include "ir/support/status_macros.h"
#include "tools/command/libraries.h"

namespace wick::command {

absl::Status DrawProgram(const DrawFlags& flags) {
  // A copy of the command on another machine falls back on PATH.
  if (access(WICK_PINNED_DOT, X_OK) == 0) {
    setenv("WICK_DOT", WICK_PINNED_DOT, /*overwrite=*/0);
  }
  WICK_RETURN_IF_ERROR(LoadLibraries(flags.libraries));
  WICK_ASSIGN_OR_RETURN(const ir::Program program, LoadProgram(flags.program));
  if (!flags.output.empty()) return Draw(program, flags.output, flags.options);
  const std::string output =
      std::filesystem::path(flags.program).stem().string() + ".svg";
  WICK_RETURN_IF_ERROR(Draw(program, output, flags.options));
  std::cout << "wrote " << output << "\n";
  return absl::OkStatus();
}

}  // namespace wick::command
