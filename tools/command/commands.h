#ifndef WICK_TOOLS_COMMAND_COMMANDS_H_
#define WICK_TOOLS_COMMAND_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

// The subcommands. main.cc describes their flags.
namespace wick::command {

struct InputFlags {
  std::vector<std::string> files;    // FILE or NAME=FILE
  std::vector<std::string> scalars;  // NAME=VALUE
};

struct CaptureFlags {
  std::string source;
  InputFlags example;
  std::string pipeline;
  std::string output;
};

struct OptFlags {
  std::string program;
  std::string pipeline = "optimize";
  std::string output;
  std::string dump_directory;
  std::vector<std::string> libraries;
  bool report = false;
};

struct PrintFlags {
  std::string program;
  std::vector<std::string> libraries;
  bool signature = false;
  bool brief = false;
};

struct ExplainFlags {
  std::string program;
  std::vector<std::string> libraries;
};

struct CallFlags {
  std::string program;
  std::string method;  // Empty for the program's first.
  InputFlags inputs;
  std::vector<std::string> weights;  // Files, for a program that takes them.
  std::vector<std::string> libraries;
  std::string device;
  int threads = 0;
  std::optional<uint64_t> seed;
};

// On success, this process has become Python and the call does not return.
absl::Status Capture(const CaptureFlags& flags);
absl::Status Opt(const OptFlags& flags);
absl::Status Print(const PrintFlags& flags);
absl::Status Explain(const ExplainFlags& flags);
absl::Status ListPasses();
absl::Status Run(const CallFlags& flags,
                 const std::vector<std::string>& outputs);
absl::Status Bench(const CallFlags& flags, int warm_up_runs, int runs);

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_COMMANDS_H_
