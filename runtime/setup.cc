#include "runtime/setup.h"

#include <map>
#include <mutex>
#include <utility>

#include "ATen/Context.h"
#include "ATen/Parallel.h"
#include "absl/strings/str_cat.h"
#include "c10/core/InferenceMode.h"
#include "ir/support/spelling.h"
#include "ir/support/status_macros.h"
#include "ir/verifier.h"
#include "runtime/code.h"
#include "runtime/own_generator.h"
#include "runtime/parameters.h"
#include "runtime/stopping.h"

namespace wick::runtime {
namespace {

// The device that the model was on: that of its weights, or else of its inputs.
std::string HomeOf(const ir::Program& program) {
  if (!program.keys.empty()) {
    return program.weights.at(program.keys.front().weight).type.device();
  }
  for (const auto& function : program.functions) {
    for (const ir::Node* node : function->body().nodes()) {
      for (const ir::Value* result : node->results()) {
        if (result->type().is_tensor()) return result->type().device();
      }
    }
  }
  return "cpu";
}

}  // namespace

absl::StatusOr<Setup> Setup::For(std::shared_ptr<const ir::Program> program,
                                 const ModuleOptions& options) {
  WICK_RETURN_IF_ERROR(ir::Verify(*program));
  if (options.threads < 0) {
    return absl::InvalidArgumentError("the thread count cannot be negative");
  }
  const DeviceMap devices = {HomeOf(*program), options.device};
  if (options.gradients && !program->frozen)
    program = MakeTrainable(std::move(program), devices);
  return Setup{std::move(program), devices, devices.Map(devices.from),
               options.threads, options.gradients};
}

absl::StatusOr<Stack> Setup::StartingState() const {
  Stack values;
  // States that start as one tensor must see each other's writes.
  std::map<std::string, at::Tensor> copies;
  for (const auto& [name, state] : program->states) {
    c10::IValue& value = values.emplace_back(ir::ToIValue(state.initial_value));
    if (!state.initial_weight) continue;
    WICK_ASSIGN_OR_RETURN(
        at::Tensor start,
        PlaceWeight(*program, *state.initial_weight, devices));
    // A tensor that is made under inference mode cannot be written outside it.
    const c10::InferenceMode ordinary(false);
    at::Tensor& copy = copies[*state.initial_weight];
    if (!copy.defined())
      copy = StartingCopy(*program, name, gradients ? start : start.detach());
    value = copy;
  }
  return values;
}

void Setup::BeginCall(const CallOptions& options) const {
  if (threads > 0 && at::get_num_threads() != threads)
    at::set_num_threads(threads);
  if (!options.seed) return;
  at::Generator own = generator();
  const std::lock_guard lock(own.mutex());
  own.set_current_seed(*options.seed);
}

at::Generator Setup::generator() const {
  return DefaultGenerator(device.is_meta() ? c10::kCPU : device);
}

std::function<absl::Status()> StopCheckFor(const CallOptions& options) {
  if (!options.deadline && !options.is_cancelled) return nullptr;
  return [&options] {
    if (options.is_cancelled && options.is_cancelled()) return Cancelled();
    const bool is_late = options.deadline &&
                         std::chrono::steady_clock::now() >= *options.deadline;
    return is_late ? PastDeadline() : absl::OkStatus();
  };
}

absl::StatusOr<const ir::Method*> FindMethod(const ir::Program& program,
                                             std::string_view name) {
  if (name.empty() && !program.methods.empty()) return &program.methods.front();
  if (const ir::Method* method = program.FindMethod(name)) return method;
  std::vector<std::string> names;
  names.reserve(program.methods.size());
  for (const ir::Method& method : program.methods) names.push_back(method.name);
  return absl::NotFoundError(absl::StrCat("the program has no method '", name,
                                          "'", DidYouMean(name, names)));
}

}  // namespace wick::runtime
