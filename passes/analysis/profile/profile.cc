#include "passes/analysis/profile/profile.h"

#include <chrono>
#include <utility>
#include <vector>

#include "c10/core/impl/VirtualGuardImpl.h"
#include "ir/support/files.h"
#include "passes/analysis/places.h"
#include "passes/analysis/profile/timeline.h"
#include "passes/analysis/runner.h"

namespace wick {
namespace analysis {
namespace {

int64_t Now() {
  return std::chrono::nanoseconds(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

// An accelerator runs behind the thread that gives it work.
void WaitForDevices(runtime::Observer::Values values) {
  for (const c10::IValue& value : values) {
    for (const at::Tensor& tensor : TensorsIn(value)) {
      const c10::Device device = tensor.device();
      if (device.is_cpu() || device.is_meta()) continue;
      c10::impl::VirtualGuardImpl(device.type())
          .synchronizeDevice(device.index());
      return;
    }
  }
}

class Stopwatch final : public runtime::Observer {
 public:
  explicit Stopwatch(Timeline& timeline) : timeline_(timeline) {}

  void Enter(const ir::Region& region, Values) override {
    const ir::Node* owner = region.owner();
    if (owner && owner->kind() == ir::NodeKind::kLoop &&
        &region == &owner->region(0)) {
      timeline_.BeginTurn(*owner);
    }
  }

  void Begin(const ir::Node& node, Values operands) override {
    if (node.kind() == ir::NodeKind::kCall) timeline_.EnterFunction(node);
    if (node.kind() != ir::NodeKind::kOperator) return;
    WaitForDevices(operands);
    start_ = Now();
  }

  void End(const ir::Node& node, Values results) override {
    if (node.kind() == ir::NodeKind::kCall) timeline_.LeaveFunction();
    if (node.kind() != ir::NodeKind::kOperator) return;
    WaitForDevices(results);
    timeline_.AddOperator(node, start_, Now());
  }

 private:
  Timeline& timeline_;
  int64_t start_ = 0;
};

}  // namespace
}  // namespace analysis

absl::StatusOr<analysis::Report> AnalyzeProfile(
    const ir::Program& program, const ProfileOptions& options,
    const analysis::Examples& examples) {
  using namespace analysis;
  if (options.runs() == 0) {
    return absl::InvalidArgumentError("the option 'runs' must be at least 1");
  }
  const ModuleIndex modules(program);
  WICK_ASSIGN_OR_RETURN(
      const std::vector<int> chosen,
      modules.Choose(VectorOf(options.modules()), options.depth()));
  WICK_ASSIGN_OR_RETURN(const ir::Method* method,
                        FindMethod(program, options.method()));
  WICK_ASSIGN_OR_RETURN(Runner runner, Runner::For(program, *method, examples));
  std::vector<Examples::Batch> batches;
  WICK_ASSIGN_OR_RETURN(Examples::Batch next, FirstBatch(examples));
  for (; next; next = examples.next()) batches.push_back(next);

  Timeline timeline(modules);
  Stopwatch stopwatch(timeline);
  const int64_t runs = options.runs();
  for (int64_t run = -int64_t{options.warmup()}; run < runs; ++run) {
    timeline.RestartTrace();
    WICK_RETURN_IF_ERROR(runner.module().ResetState());
    for (const Examples::Batch& batch : batches) {
      WICK_ASSIGN_OR_RETURN(const Values inputs, runner.InputsOf(batch));
      WICK_RETURN_IF_ERROR(
          runner.Run(inputs, run < 0 ? nullptr : &stopwatch).status());
      timeline.EndCall();
    }
  }
  if (!options.trace().empty()) {
    WICK_RETURN_IF_ERROR(
        WriteFileAtomically(options.trace(), timeline.ToChromeTrace()));
  }
  Report report;
  report.summary = {{"ms", timeline.MeanMilliseconds(runs)},
                    {"runs", runs},
                    {"batches", static_cast<int64_t>(batches.size())}};
  report.tables = timeline.ToTables(chosen, runs);
  return report;
}

WICK_REGISTER_ANALYSIS("profile", AnalyzeProfile,
                       "Reports the time of each module and node.");

}  // namespace wick
