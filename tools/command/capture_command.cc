#include "tools/command/capture_command.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "ir/support/status_macros.h"
#include "passes/manager/pipeline.h"

namespace wick::command {
namespace {

std::string FindPython() {
  if (const char* chosen = std::getenv("WICK_PYTHON")) return chosen;
  std::error_code error;
  const std::string self =
      std::filesystem::read_symlink("/proc/self/exe", error);
  const char* runfiles = std::getenv("RUNFILES_DIR");
  for (const std::string& folder :
       {std::string(runfiles ? runfiles : ""), self + ".runfiles"}) {
    const std::string launcher = folder + "/wick/tools/python";
    if (std::filesystem::exists(launcher, error)) return launcher;
  }
  return "python3";
}

absl::Status StartPython(const CaptureFlags& flags, bool has_weights) {
  std::vector<std::string> arguments = {FindPython(), "-m", "wick._command",
                                        "--output=" + flags.output};
  if (!has_weights) arguments.emplace_back("--no-weights");
  if (flags.threads > 0)
    arguments.push_back(absl::StrCat("--threads=", flags.threads));
  if (!flags.pipeline.empty()) {
    // A mistake here should not have to wait for a download.
    WICK_RETURN_IF_ERROR(Pipeline::Resolve(flags.pipeline).status());
    arguments.push_back("--pipeline=" + flags.pipeline);
  }
  for (const std::string& file : flags.example.files)
    arguments.push_back("--input=" + file);
  for (const std::string& scalar : flags.example.scalars)
    arguments.push_back("--arg=" + scalar);
  arguments.insert(arguments.end(), {"--", flags.source});
  std::vector<char*> argv(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();
  execvp(argv[0], argv.data());
  const int cause = errno;
  return absl::ErrnoToStatus(
      cause, absl::StrCat("set WICK_PYTHON to a Python that has wick; "
                          "cannot start '",
                          arguments[0], "'"));
}

}  // namespace

absl::Status Capture(const CaptureFlags& flags) {
  return StartPython(flags, /*has_weights=*/true);
}

absl::Status CaptureWithoutWeights(const CaptureFlags& flags) {
  return StartPython(flags, /*has_weights=*/false);
}

}  // namespace wick::command
