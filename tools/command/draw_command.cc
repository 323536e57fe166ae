#include "tools/command/draw_command.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "ir/support/status_macros.h"

namespace wick::command {

absl::Status DrawProgram(const DrawFlags& flags) {
#ifdef WICK_PINNED_DOT
  // A copy of the command on another machine falls back on PATH.
  if (access(WICK_PINNED_DOT, X_OK) == 0) {
    setenv("WICK_DOT", WICK_PINNED_DOT, /*overwrite=*/0);
  }
#endif
  WICK_ASSIGN_OR_RETURN(const ir::Program program,
                        Load(flags.program, flags.load));
  if (!flags.output.empty()) return Draw(program, flags.output, flags.options);
  const std::string output =
      std::filesystem::path(flags.program).stem().string() + ".svg";
  WICK_RETURN_IF_ERROR(Draw(program, output, flags.options));
  std::cout << "wrote " << output << "\n";
  return absl::OkStatus();
}

}  // namespace wick::command
