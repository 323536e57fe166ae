#include "tools/command/loading.h"

#include <dlfcn.h>

#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iostream>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "frontend/pt2/load.h"
#include "ir/support/status_macros.h"

namespace wick::command {
namespace {

// The loader is not made to be unwound, so such an exception cannot be caught.
[[noreturn]] void ExitAfterFailedStart() {
  std::cerr << "error: a library failed as it was loaded";
  try {
    if (std::current_exception()) throw;
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    std::cerr << ": "
              << message.substr(0, message.find("\nException raised from"));
  } catch (...) {
    std::cerr << ", with an exception of its own";
  }
  std::cerr << "\n";
  std::_Exit(1);
}

absl::Status LoadLibraries(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    // For a bare name, the loader would search the system's folders instead.
    const std::filesystem::path file = std::filesystem::path(".") / path;
    const std::terminate_handler usual =
        std::set_terminate(ExitAfterFailedStart);
    const void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL);
    std::set_terminate(usual);
    if (library != nullptr) continue;
    const std::string_view reason = dlerror();
    const bool needs_python = reason.find("symbol: Py") != reason.npos ||
                              reason.find("symbol: _Py") != reason.npos;
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot load the library '", path, "': ", reason,
        needs_python ? "; it needs Python, so build its operators against "
                       "LibTorch alone"
                     : ""));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ir::Program> Load(const std::string& path,
                                 const LoadFlags& flags) {
  WICK_RETURN_IF_ERROR(LoadLibraries(flags.libraries));
  return LoadProgram(path,
                     {.allow_unsafe_operators = flags.allow_unsafe_operators});
}

}  // namespace wick::command
