#include "passes/manager/manager.h"

#include <chrono>
#include <filesystem>
#include <set>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "ir/module_calls.h"
#include "ir/printer.h"
#include "ir/support/files.h"
#include "ir/syntax/tree.h"
#include "ir/verifier.h"
#include "passes/manager/failed_pass.h"

namespace wick {
namespace {

// The names of the passes that changed the program.
using Changers = std::set<std::string>;

template <typename Subject>
class Manager {
 public:
  Manager(Subject& subject, absl::FunctionRef<std::string()> print,
          const ManagerOptions& options)
      : subject_(subject), print_(print), options_(options) {}

  absl::Status Run(const Pipeline& pipeline) {
    WICK_RETURN_IF_ERROR(CheckKinds(pipeline));
    WICK_RETURN_IF_ERROR(Dump("input"));
    Changers changers;
    absl::Status status = Run(pipeline, changers);
    status.SetPayload(kFailedPass, absl::Cord());
    return status;
  }

 private:
  static constexpr bool kIsGraph = std::is_same_v<Subject, ir::Program>;

  static absl::Status CheckKinds(const Pipeline& pipeline) {
    for (const Pipeline& step : pipeline.steps) {
      WICK_RETURN_IF_ERROR(CheckKinds(step));
    }
    if (pipeline.pass == nullptr || pipeline.pass->WorksOn<Subject>()) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(absl::StrCat(
        "the pass '", pipeline.pass_name, "' works on ",
        kIsGraph ? "Python source, not on a captured program; run it with "
                   "wick.rewrite_source or `wick rewrite`"
                 : "a captured program, not on Python source; run it with "
                   "Program.run_passes or `wick opt`"));
  }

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
        absl::StrFormat("%s/%03d_%s.%s", options_.dump_directory, dumps_++,
                        label, kIsGraph ? "wir" : "py"),
        print_());
  }

  absl::StatusOr<bool> Apply(const Pipeline& step) {
    try {
      return std::get<RegisteredPass::Function<Subject>>(step.pass->run)(
          subject_, step.options.get());
    } catch (const std::exception& error) {
      const std::string_view message = error.what();
      return absl::InternalError(
          message.substr(0, message.find("\nException raised from")));
    }
  }

  absl::Status RunPass(const Pipeline& step, Changers& changers) {
    const auto start = std::chrono::steady_clock::now();
    const absl::StatusOr<bool> changed = Apply(step);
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
    if constexpr (kIsGraph) {
      if (!step.pass->respects_modules) ir::NoteRewrite(subject_);
    }
    WICK_RETURN_IF_ERROR(Dump(step.pass_name));
    absl::Status verdict;
    if constexpr (kIsGraph) verdict = ir::Verify(subject_);
    if (verdict.ok()) return verdict;
    return absl::InternalError(
        absl::StrCat("the pass '", step.pass_name,
                     "' broke the program: ", verdict.message()));
  }

  Subject& subject_;
  absl::FunctionRef<std::string()> print_;
  const ManagerOptions& options_;
  int dumps_ = 0;
};

}  // namespace

absl::StatusOr<ir::Program> RunPipeline(const ir::Program& program,
                                        const Pipeline& pipeline,
                                        const ManagerOptions& options) {
  WICK_RETURN_IF_ERROR(ir::Verify(program));
  ir::Program result = program.Clone();
  const auto print = [&] { return ir::Print(result); };
  WICK_RETURN_IF_ERROR(Manager(result, print, options).Run(pipeline));
  // Only now, so that weights which the passes dropped are never copied.
  for (auto& [name, weight] : result.weights) {
    if (!result.frozen || weight.data == nullptr) continue;
    if (auto copy = weight.data->Snapshot()) weight.data = std::move(copy);
  }
  return result;
}

absl::Status RunPipeline(syntax::Tree& tree, const Pipeline& pipeline,
                         SourcePrinter print, const ManagerOptions& options) {
  const auto print_tree = [&] { return print(*tree.root); };
  return Manager(tree, print_tree, options).Run(pipeline);
}

}  // namespace wick
