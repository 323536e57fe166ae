#include "passes/manager/manager.h"

#include <chrono>
#include <filesystem>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ir/printer.h"
#include "ir/support/files.h"
#include "ir/verifier.h"

namespace wick {
namespace {

// The names of the passes that changed the program.
using Changers = std::set<std::string>;

class Manager {
 public:
  Manager(ir::Program& program, const ManagerOptions& options)
      : program_(program), options_(options) {}

  absl::Status Run(const Pipeline& pipeline, Changers& changers) {
    if (pipeline.pass != nullptr) return RunPass(pipeline, changers);
    for (int round = 1;; ++round) {
      Changers latest;
      for (const Pipeline& step : pipeline.steps) {
        WICK_RETURN_IF_ERROR(Run(step, latest));
      }
      changers.insert(latest.begin(), latest.end());
      if (latest.empty() || pipeline.max_rounds == 0) return absl::OkStatus();
      if (round == pipeline.max_rounds) {
        return absl::FailedPreconditionError(
            absl::StrCat("no fixed point after ", round,
                         " rounds: ", absl::StrJoin(latest, ", "),
                         " still changed the program; raise max_rounds"));
      }
    }
  }

  absl::Status Dump(std::string_view label) {
    if (options_.dump_directory.empty()) return absl::OkStatus();
    std::error_code reported_by_the_write;
    std::filesystem::create_directories(options_.dump_directory,
                                        reported_by_the_write);
    return WriteFileAtomically(
        absl::StrFormat("%s/%03d_%s.wir", options_.dump_directory, dumps_++,
                        label),
        ir::Print(program_));
  }

 private:
  absl::Status RunPass(const Pipeline& step, Changers& changers) {
    const auto start = std::chrono::steady_clock::now();
    const absl::StatusOr<bool> changed =
        step.pass->run(program_, step.options.get());
    const std::chrono::duration<double> time =
        std::chrono::steady_clock::now() - start;
    if (!changed.ok()) {
      return absl::Status(
          changed.status().code(),
          absl::StrCat("the pass '", step.pass_name,
                       "' failed: ", changed.status().message()));
    }
    if (options_.reports != nullptr) {
      options_.reports->push_back({step.pass_name, *changed, time.count()});
    }
    if (!*changed) return absl::OkStatus();
    changers.insert(step.pass_name);
    WICK_RETURN_IF_ERROR(Dump(step.pass_name));
    absl::Status verdict = ir::Verify(program_);
    if (verdict.ok()) return verdict;
    return absl::InternalError(
        absl::StrCat("the pass '", step.pass_name,
                     "' broke the program: ", verdict.message()));
  }

  ir::Program& program_;
  const ManagerOptions& options_;
  int dumps_ = 0;
};

}  // namespace

absl::StatusOr<ir::Program> RunPipeline(const ir::Program& program,
                                        const Pipeline& pipeline,
                                        const ManagerOptions& options) {
  WICK_RETURN_IF_ERROR(ir::Verify(program));
  ir::Program result = program.Clone();
  Manager manager(result, options);
  WICK_RETURN_IF_ERROR(manager.Dump("input"));
  Changers changers;
  WICK_RETURN_IF_ERROR(manager.Run(pipeline, changers));
  // Only now, so that weights which the passes dropped are never copied.
  for (auto& [name, weight] : result.weights) {
    if (!result.frozen || weight.data == nullptr) continue;
    if (auto copy = weight.data->Snapshot()) weight.data = std::move(copy);
  }
  return result;
}

}  // namespace wick
