#include "passes/manager/replay.h"

#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "google/protobuf/message.h"
#include "google/protobuf/text_format.h"
#include "ir/file.h"
#include "ir/python_calls.h"
#include "ir/support/files.h"
#include "ir/unsafe_operators.h"
#include "passes/manager/failed_pass.h"

namespace wick {
namespace {

constexpr double kMaxTemporaryBytes = 64 << 20;

// It stands in the package of its message, and is named after the pass.
std::string ExtensionOf(const Pipeline& step) {
  const std::string_view package =
      step.options->GetDescriptor()->file()->package();
  return absl::StrCat(package, package.empty() ? "" : ".", step.pass_name);
}

std::string StepsOf(const Pipeline& pipeline) {
  std::string text;
  if (pipeline.pass != nullptr) {
    std::string options;
    if (pipeline.options != nullptr &&
        google::protobuf::TextFormat::PrintToString(*pipeline.options,
                                                    &options) &&
        !options.empty()) {
      options = absl::StrCat(" options { [", ExtensionOf(pipeline), "] {\n",
                             options, "} }");
    }
    return absl::StrCat("steps { pass: \"", pipeline.pass_name, "\"", options,
                        " }\n");
  }
  for (const Pipeline& step : pipeline.steps) text += StepsOf(step);
  if (pipeline.max_rounds == 0) return text;
  return absl::StrCat("steps { fixed_point { max_rounds: ", pipeline.max_rounds,
                      "\n", text, "} }\n");
}

double BytesOfWeights(const ir::Program& program) {
  double total = 0;
  for (const auto& [name, weight] : program.weights) {
    if (weight.data == nullptr) continue;
    auto bytes = static_cast<double>(ir::ByteWidthOf(weight.type.dtype()));
    for (const ir::SizeExpr& size : weight.type.sizes())
      bytes *= static_cast<double>(size.offset());
    total += bytes;
  }
  return total;
}

std::string ShellWord(const std::string& text) {
  const bool is_plain =
      text.find_first_of(" \t\n'\"\\$&|;<>()*?`#") == text.npos;
  return is_plain ? text
                  : absl::StrCat(
                        "'", absl::StrReplaceAll(text, {{"'", "'\\''"}}), "'");
}

// One for the process, so that repeated failures fill no disk.
absl::StatusOr<std::string> TemporaryFolder() {
  static std::mutex mutex;
  static std::string& folder = *new std::string();
  const std::lock_guard lock(mutex);
  std::error_code error;
  if (std::filesystem::is_directory(folder, error)) return folder;
  std::string made =
      std::filesystem::temp_directory_path(error) / "wick-replay-XXXXXX";
  if (error || mkdtemp(made.data()) == nullptr)
    return absl::UnavailableError("no temporary folder");
  return folder = made;
}

std::string HowToReplay(const ir::Program& program, const std::string& stem,
                        std::string_view command) {
  const bool is_safe = ir::RefuseUnsafeOperators(program).ok();
  if (command.empty()) {
    return absl::StrCat(
        "wick.load(", ir::Quote(stem + ".wick"),
        ir::FindPythonCalls(program).empty() ? "" : ", allow_python=True",
        is_safe ? "" : ", allow_unsafe_operators=True", ").run_passes(",
        ir::Quote(stem + ".txtpb"), ")");
  }
  return absl::StrCat(command, " ", ShellWord(stem + ".wick"), " --pipeline ",
                      ShellWord(stem + ".txtpb"), " --output ",
                      ShellWord(stem + "ed.wick"),
                      is_safe ? "" : " --allow-unsafe-operators");
}

// Returns what to tell the user.
absl::StatusOr<std::string> Leave(const ir::Program& program,
                                  const Pipeline& pipeline, std::string folder,
                                  std::string_view command) {
  ir::Program copy = program.Clone();
  const bool drops_weights =
      folder.empty() && BytesOfWeights(copy) > kMaxTemporaryBytes;
  for (auto& [name, weight] : copy.weights) {
    if (drops_weights) weight.data = nullptr;
  }
  if (folder.empty()) {
    WICK_ASSIGN_OR_RETURN(folder, TemporaryFolder());
  }
  const std::string stem = folder + "/replay";
  WICK_RETURN_IF_ERROR(ir::Save(copy, stem + ".wick"));
  WICK_RETURN_IF_ERROR(WriteFileAtomically(stem + ".txtpb", StepsOf(pipeline)));
  return absl::StrCat(
      HowToReplay(program, stem, command),
      drops_weights ? "  # It lacks the weights; a dump folder gets those too."
                    : "");
}

}  // namespace

absl::StatusOr<ir::Program> RunPipelineWithReplay(const ir::Program& program,
                                                  const Pipeline& pipeline,
                                                  const ManagerOptions& options,
                                                  std::string_view command) {
  absl::StatusOr<ir::Program> result = RunPipeline(program, pipeline, options);
  if (result.ok() || !result.status().GetPayload(kFailedPass)) return result;
  const absl::StatusOr<std::string> how =
      Leave(program, pipeline, options.dump_directory, command);
  if (!how.ok()) return result;
  return absl::Status(
      result.status().code(),
      absl::StrCat(result.status().message(), "\n  replay: ", *how));
}

}  // namespace wick
