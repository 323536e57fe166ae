#include "passes/pictures/graphviz.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "ir/support/status_macros.h"

namespace wick::pictures {
namespace {

struct Closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Closer>;
// The child's input, output and errors. Unlike pipes, files never fill up.
using Streams = std::array<File, 3>;

absl::StatusOr<Streams> OpenStreams(std::string_view input) {
  Streams streams;
  for (File& stream : streams) {
    stream.reset(std::tmpfile());
    if (stream == nullptr) {
      return absl::ErrnoToStatus(errno, "cannot make a temporary file");
    }
  }
  std::FILE* file = streams[STDIN_FILENO].get();
  if (std::fwrite(input.data(), 1, input.size(), file) != input.size() ||
      std::fflush(file) != 0 || std::fseek(file, 0, SEEK_SET) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write a temporary file");
  }
  return streams;
}

absl::StatusOr<std::string> ReadBack(const File& file) {
  std::string contents;
  char buffer[1 << 14];
  while (const ssize_t count = pread(fileno(file.get()), buffer, sizeof buffer,
                                     static_cast<off_t>(contents.size()))) {
    if (count > 0) {
      contents.append(buffer, count);
    } else if (errno != EINTR) {
      return absl::ErrnoToStatus(errno, "cannot read what Graphviz wrote");
    }
  }
  return contents;
}

// Returns the status that `waitpid` gives.
absl::StatusOr<int> Run(std::vector<std::string> arguments,
                        const Streams& streams) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const absl::Cleanup destroyer = [&] {
    posix_spawn_file_actions_destroy(&actions);
  };
  for (int target = 0; target < streams.size(); ++target) {
    posix_spawn_file_actions_adddup2(&actions, fileno(streams[target].get()),
                                     target);
  }
  std::vector<char*> argv(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, argv[0], &actions, nullptr,
                                     argv.data(), environ)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "this format needs Graphviz, but '", arguments[0],
        "' cannot be started: ", std::strerror(error),
        "\n  fix:  install Graphviz (`apt install graphviz`, or `conda install "
        "-c conda-forge graphviz`), and put its `dot` on PATH or in WICK_DOT; "
        "or write an .html or .dot file, which needs no Graphviz"));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) {
      return absl::ErrnoToStatus(errno, "cannot wait for Graphviz");
    }
  }
  return status;
}

}  // namespace

absl::StatusOr<std::string> RunGraphviz(std::string_view dot,
                                        std::string_view format) {
  const char* chosen = std::getenv("WICK_DOT");
  std::vector<std::string> arguments = {
      chosen != nullptr && *chosen != '\0' ? chosen : "dot",
      absl::StrCat("-T", format)};
  if (format == "png") arguments.emplace_back("-Gdpi=144");
  WICK_ASSIGN_OR_RETURN(const Streams streams, OpenStreams(dot));
  WICK_ASSIGN_OR_RETURN(const int status, Run(std::move(arguments), streams));
  WICK_ASSIGN_OR_RETURN(std::string picture, ReadBack(streams[STDOUT_FILENO]));
  if (status == 0 && !picture.empty()) return picture;
  WICK_ASSIGN_OR_RETURN(const std::string errors,
                        ReadBack(streams[STDERR_FILENO]));
  const std::string_view complaint = absl::StripAsciiWhitespace(errors);
  if (absl::StrContains(complaint, "not recognized")) {
    return absl::InvalidArgumentError(
        absl::StrCat("wick writes html and dot, and Graphviz has no format '",
                     format, "': ", complaint));
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "Graphviz made no picture, and ended with ",
      WIFSIGNALED(status) ? absl::StrCat("signal ", WTERMSIG(status))
                          : absl::StrCat("status ", WEXITSTATUS(status)),
      complaint.empty() ? "" : ": ", complaint,
      "\n  fix:  draw less, with a smaller depth or one module; or write an "
      ".html file, which needs no Graphviz"));
}

}  // namespace wick::pictures
