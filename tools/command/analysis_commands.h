#ifndef WICK_TOOLS_COMMAND_ANALYSIS_COMMANDS_H_
#define WICK_TOOLS_COMMAND_ANALYSIS_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tools/command/commands.h"

// The subcommands that give reports. main.cc describes their flags.
namespace wick::command {

struct ReportFlags {
  std::vector<std::string> batches;
  std::string table;
  std::string output;
  bool json = false;
  bool csv = false;
};

struct AnalyzeFlags {
  std::string analysis;
  std::vector<std::string> settings;  // NAME=VALUE
  std::vector<std::string> sizes;     // NAME=SIZE or NAME=SIZE,SIZE,...
  ReportFlags report;
};

struct DiffFlags {
  std::string other;
  std::optional<double> rtol;
  std::optional<double> atol;
  std::vector<std::string> modules;
  ReportFlags report;
};

std::string ListAnalyses();
absl::Status Analyze(const CallFlags& call, const AnalyzeFlags& flags);
// Prints its own errors, and returns the exit status: as for `diff`, 0 if the
// programs agree, 1 if they part, and 2 on an error.
int Diff(const CallFlags& call, const DiffFlags& flags);

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_ANALYSIS_COMMANDS_H_
