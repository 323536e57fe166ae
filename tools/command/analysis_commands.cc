#include "tools/command/analysis_commands.h"

#include <cerrno>
#include <iostream>
#include <utility>

#include "absl/strings/str_split.h"
#include "ir/checkpoint/binding.h"
#include "ir/tensors.h"
#include "passes/analysis/diff/diff.h"
#include "passes/analysis/examples.h"
#include "passes/analysis/registry.h"
#include "tools/command/call_inputs.h"
#include "tools/command/terminal.h"

namespace wick::command {
namespace {

using analysis::Cell;
using analysis::Examples;
using analysis::Report;

// Files are read only when their call is made.
Examples ExamplesOf(const CallFlags& call, const ReportFlags& flags) {
  std::vector<Examples::Batch> batches(
      std::max<size_t>(flags.batches.size(), 1));
  for (size_t i = 0; i < batches.size(); ++i) {
    CallFlags own = call;
    if (!flags.batches.empty()) own.inputs.files.push_back(flags.batches[i]);
    batches[i] = [own = std::move(own)](const ir::Program& program,
                                        const ir::Method& method) {
      return GatherInputs(program, method, own);
    };
  }
  Examples examples = Examples::Of(std::move(batches));
  examples.options = ModuleOptionsOf(call);
  examples.seed = call.seed;
  return examples;
}

analysis::Settings SettingsOf(const CallFlags& call,
                              const AnalyzeFlags& flags) {
  analysis::Settings settings;
  settings.reserve(flags.settings.size() + flags.sizes.size() + 1);
  if (!call.method.empty()) settings.emplace_back("method", call.method);
  for (const std::string& flag : flags.settings) {
    const size_t equals = flag.find('=');
    settings.emplace_back(flag.substr(0, equals), flag.substr(equals + 1));
  }
  for (const std::string& flag : flags.sizes) {
    const size_t equals = flag.find('=');
    const std::vector<std::string> sizes =
        absl::StrSplit(flag.substr(equals + 1), ',');
    Cell::List shape(sizes.begin(), sizes.end());
    const bool is_shape = shape.size() > 1;
    if (is_shape && sizes.back().empty()) shape.pop_back();
    settings.emplace_back("sizes." + flag.substr(0, equals),
                          is_shape ? Cell(shape) : shape[0]);
  }
  return settings;
}

absl::Status Show(const Report& report, const ReportFlags& flags) {
  if (!flags.output.empty()) {
    if ((flags.json && !flags.output.ends_with(".json")) ||
        (flags.csv && !flags.output.ends_with(".csv"))) {
      return absl::InvalidArgumentError(
          "the name of the output decides its format, so end it in .json or "
          ".csv");
    }
    return report.Save(flags.output, flags.table);
  }
  if (flags.table.empty() && !flags.csv) {
    std::cout << (flags.json ? report.ToJson() : report.ToText());
    return absl::OkStatus();
  }
  WICK_ASSIGN_OR_RETURN(const Report part, report.Only(flags.table));
  std::cout << (flags.json  ? part.ToJson()
                : flags.csv ? part.tables[0].ToCsv()
                            : part.tables[0].ToText());
  return absl::OkStatus();
}

// A program keeps the weights that it has, or they could never differ.
absl::StatusOr<ir::Program> LoadForDiff(const std::string& path,
                                        const CallFlags& call) {
  WICK_ASSIGN_OR_RETURN(ir::Program program,
                        LoadWithWeights(path, {.load = call.load}));
  if (ir::RequireBound(program).ok()) return program;
  return LoadWithWeights(path, call);
}

absl::StatusOr<bool> Agree(const CallFlags& call, const DiffFlags& flags) {
  DiffOptions options;
  options.set_method(call.method);
  options.mutable_modules()->Assign(flags.modules.begin(), flags.modules.end());
  if (flags.rtol) options.set_rtol(*flags.rtol);
  if (flags.atol) options.set_atol(*flags.atol);
  WICK_ASSIGN_OR_RETURN(const ir::Program first,
                        LoadForDiff(call.program, call));
  WICK_ASSIGN_OR_RETURN(const ir::Program second,
                        LoadForDiff(flags.other, call));
  WICK_ASSIGN_OR_RETURN(
      const Report report,
      wick::Diff(first, second, options, ExamplesOf(call, flags.report)));
  WICK_RETURN_IF_ERROR(Show(report, flags.report));
  if (!std::cout.flush() && errno != EPIPE) {
    return absl::ErrnoToStatus(errno, "cannot write the output");
  }
  return report.Figure("same") == Cell(true);
}

}  // namespace

std::string ListAnalyses() { return analysis::DescribeAnalyses(); }

absl::Status Analyze(const CallFlags& call, const AnalyzeFlags& flags) {
  WICK_ASSIGN_OR_RETURN(const ir::Program program,
                        LoadWithWeights(call.program, call));
  const auto known = analysis::RegisteredAnalyses().find(flags.analysis);
  // If none are given for it, the error names the input that is missing.
  const bool needs_inputs =
      known != analysis::RegisteredAnalyses().end() &&
      known->second.inputs == analysis::RegisteredAnalysis::Inputs::kRequired;
  const bool has_inputs = !call.inputs.files.empty() ||
                          !call.inputs.scalars.empty() ||
                          !flags.report.batches.empty();
  const Examples examples = ExamplesOf(call, flags.report);
  WICK_ASSIGN_OR_RETURN(
      const Report report,
      analysis::RunAnalysis(program, flags.analysis, SettingsOf(call, flags),
                            has_inputs || needs_inputs ? &examples : nullptr));
  return Show(report, flags.report);
}

int Diff(const CallFlags& call, const DiffFlags& flags) {
  absl::StatusOr<bool> agree;
  try {
    agree = Agree(call, flags);
  } catch (const std::exception& error) {
    agree = absl::InvalidArgumentError(ir::MessageOf(error));
  }
  if (agree.ok()) return *agree ? 0 : 1;
  PrintError(agree.status().message());
  return 2;
}

}  // namespace wick::command
