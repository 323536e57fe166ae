#ifndef WICK_TOOLS_COMMAND_COMMANDS_H_
#define WICK_TOOLS_COMMAND_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tools/command/loading.h"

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
  int threads = 0;
};

struct OptFlags {
  std::string program;
  std::string pipeline = "optimize";
  std::string output;
  std::string dump_directory;
  LoadFlags load;
  int threads = 0;
  bool report = false;
  bool json = false;
};

struct PrintFlags {
  std::string program;
  LoadFlags load;
  bool signature = false;
  bool brief = false;
  bool json = false;
};

// For `explain` and `verify`.
struct CheckFlags {
  std::string program;
  LoadFlags load;
  bool json = false;
};

struct CallFlags {
  std::string program;
  std::string method;  // Empty for the program's first.
  InputFlags inputs;
  std::vector<std::string> weights;  // Files, for a program that takes them.
  LoadFlags load;
  std::string device;
  int threads = 0;
  std::optional<uint64_t> seed;
  std::optional<double> timeout;  // In seconds, for each call.
};

struct BenchFlags {
  int warm_up_runs = 3;
  int runs = 20;
  bool json = false;
};

// On success, this process has become Python and the call does not return.
absl::Status Capture(const CaptureFlags& flags);
absl::Status Opt(const OptFlags& flags);
absl::Status Print(const PrintFlags& flags);
absl::Status Explain(const CheckFlags& flags);
absl::Status Verify(const CheckFlags& flags);
absl::Status ListPasses(bool json);
absl::Status Run(const CallFlags& flags,
                 const std::vector<std::string>& outputs);
absl::Status Bench(const CallFlags& flags, const BenchFlags& bench);
// For LibTorch. With 0 it chooses.
void SetThreads(int count);

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_COMMANDS_H_
