#include "runtime/call_modes.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ATen/autocast_mode.h"
#include "ATen/core/LegacyTypeDispatch.h"
#include "absl/strings/str_cat.h"
#include "ir/alias_analysis.h"
#include "ir/diagnostic.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "ir/weight_inputs.h"
#include "runtime/refusals.h"

namespace wick::runtime {
namespace {

bool HasFloatingWeights(const ir::Program& program) {
  return ir::TakesWeights(program) ||
         std::ranges::any_of(program.weights, [](const auto& entry) {
           return !c10::isIntegralType(
               ir::ToScalarType(entry.second.type.dtype()),
               /*includeBool=*/true);
         });
}

bool WritesOutside(const ir::Function& function) {
  const ir::AliasAnalysis aliases(function);
  auto is_written = [&](const ir::Value* value) {
    return aliases.IsWritten(value);
  };
  return std::ranges::any_of(function.body().arguments(), is_written) ||
         std::ranges::any_of(
             ir::CollectPreOrder(function.body()), [&](const ir::Node* node) {
               return node->kind() == ir::NodeKind::kReadState &&
                      is_written(node->result());
             });
}

// For forward-mode gradients, which `no_grad` leaves on.
bool HasTangent(const c10::IValue& input) {
  if (input.isList()) return std::ranges::any_of(input.toListRef(), HasTangent);
  return input.isTensor() && input.toTensor()._fw_grad(/*level=*/0).defined();
}

absl::Status CheckInputsOfFrozen(const ir::Method& method,
                                 const Stack& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (HasTangent(inputs[i]) ||
        (c10::GradMode::is_enabled() && LeadsToGradients(inputs[i]))) {
      return absl::FailedPreconditionError(absl::StrCat(
          "input '", method.InputPaths()[i],
          "' requires gradients, which an optimized program does not compute; "
          "call it under no_grad, detach the input, or use the program from "
          "before `optimize`"));
    }
  }
  return absl::OkStatus();
}

const std::string& FrozenRefusal() {
  static const auto& message = *new std::string(ir::Diagnostic(
      "a backward pass has reached the result of an optimized program", {},
      "`optimize` folds a copy of the weights, which gets no gradients",
      "train the program from before `optimize`; to train only what follows "
      "it, call it under no_grad"));
  return message;
}

}  // namespace

CallModes::CallModes(const ir::Program& program, const ir::Function& function,
                     c10::DeviceType device, bool gradients)
    : device_(device),
      gradients_(gradients),
      is_frozen_(program.frozen),
      has_lost_weights_(program.frozen && HasFloatingWeights(program)),
      writes_outside_(WritesOutside(function)) {}

absl::StatusOr<Stack> CallModes::Run(
    const ir::Method& method, Stack inputs, std::span<const c10::IValue> state,
    absl::FunctionRef<absl::StatusOr<Stack>(Stack)> run) const {
  if (at::autocast::is_autocast_available(device_) &&
      at::autocast::is_autocast_enabled(device_)) {
    return absl::FailedPreconditionError(
        "a program's dtypes are fixed, so it cannot be called under autocast; "
        "capture the model under autocast, and call the program outside it");
  }
  if (is_frozen_) WICK_RETURN_IF_ERROR(CheckInputsOfFrozen(method, inputs));
  auto run_without_graph = [&](Stack own) {
    const c10::NoGradGuard no_grad;
    // Autograd's layers cost time. They are needed only for tangents, and to
    // tell the caller's autograd that its tensors were written.
    std::optional<at::AutoDispatchBelowADInplaceOrView> below_autograd;
    if (!writes_outside_ && std::ranges::none_of(own, HasTangent))
      below_autograd.emplace();
    return run(std::move(own));
  };
  const bool is_wanted =
      c10::GradMode::is_enabled() &&
      (is_frozen_
           ? gradients_ && has_lost_weights_
           : gradients_ || std::ranges::any_of(inputs, RequiresGradients) ||
                 std::ranges::any_of(state, RequiresGradients));
  if (!is_wanted) return run_without_graph(std::move(inputs));

  const CallRefusals refusals;
  if (is_frozen_) CallRefusals::RefuseAllResults(FrozenRefusal());
  WICK_ASSIGN_OR_RETURN(Stack results,
                        is_frozen_ ? run_without_graph(inputs) : run(inputs));
  refusals.MarkWritten(inputs);
  refusals.MarkWritten(state);
  refusals.MarkResults(results, inputs);
  return results;
}

}  // namespace wick::runtime
