#include "passes/manager/replay.h"

#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "google/protobuf/message.h"
#include "google/protobuf/text_format.h"
#include "ir/file.h"
#include "ir/support/files.h"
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

// Returns what to tell the user.
absl::StatusOr<std::string> Leave(const ir::Program& program,
                                  const Pipeline& pipeline,
                                  std::string folder) {
  ir::Program copy = program.Clone();
  const bool drops_weights =
      folder.empty() && BytesOfWeights(copy) > kMaxTemporaryBytes;
  for (auto& [name, weight] : copy.weights) {
    if (drops_weights) weight.data = nullptr;
  }
  if (folder.empty()) {
    std::error_code error;
    folder = std::filesystem::temp_directory_path(error) / "wick-replay-XXXXXX";
    if (error || mkdtemp(folder.data()) == nullptr)
      return absl::UnavailableError("no temporary folder");
  }
  const std::string stem = folder + "/replay";
  WICK_RETURN_IF_ERROR(ir::Save(copy, stem + ".wick"));
  WICK_RETURN_IF_ERROR(WriteFileAtomically(stem + ".txtpb", StepsOf(pipeline)));
  return absl::StrCat(
      "wick opt ", ShellWord(stem + ".wick"), " --pipeline ",
      ShellWord(stem + ".txtpb"), " --output ",
      ShellWord(folder + "/result.wick"),
      drops_weights ? "  # It lacks the weights; a dump folder gets those too."
                    : "");
}

}  // namespace

absl::StatusOr<ir::Program> RunPipelineWithReplay(
    const ir::Program& program, const Pipeline& pipeline,
    const ManagerOptions& options) {
  absl::StatusOr<ir::Program> result = RunPipeline(program, pipeline, options);
  if (result.ok() || !result.status().GetPayload(kFailedPass)) return result;
  const absl::StatusOr<std::string> command =
      Leave(program, pipeline, options.dump_directory);
  if (!command.ok()) return result;
  return absl::Status(
      result.status().code(),
      absl::StrCat(result.status().message(), "\n  replay: ", *command));
}

}  // namespace wick
