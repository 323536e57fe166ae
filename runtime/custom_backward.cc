// Autograd's kernel for `wick.custom_backward`, which runs a captured backward.

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "ATen/ops/zeros.h"
#include "absl/strings/str_cat.h"
#include "ir/parser.h"
#include "ir/support/status_macros.h"
#include "runtime/arguments.h"
#include "runtime/call_modes.h"
#include "runtime/code.h"
#include "runtime/interpreter.h"
#include "torch/csrc/autograd/function.h"
#include "torch/csrc/autograd/functions/utils.h"
#include "torch/csrc/autograd/saved_variable.h"
#include "torch/library.h"

namespace wick::runtime {
namespace {

namespace autograd = torch::autograd;

// A backward's function, ready to run on one device.
class BackwardFunction {
 public:
  static absl::StatusOr<std::shared_ptr<const BackwardFunction>> For(
      const std::string& text, c10::Device device) {
    constexpr size_t kMaxKept = 256;
    static std::mutex mutex;
    static auto& kept = *new std::map<std::pair<std::string, std::string>,
                                      std::shared_ptr<const BackwardFunction>>;
    const std::lock_guard lock(mutex);
    if (kept.size() > kMaxKept) kept.clear();
    auto& function = kept[{text, device.str()}];
    if (function == nullptr) {
      WICK_ASSIGN_OR_RETURN(function, Make(text, device));
    }
    return function;
  }

  absl::StatusOr<Stack> Run(Stack inputs) const {
    const ir::Method& method = program_.methods[0];
    WICK_RETURN_IF_ERROR(
        CheckInputs(method, *program_.functions[0], devices_, inputs));
    return modes_->Run(method, std::move(inputs), {}, [&](Stack own) {
      return Interpret(code_, 0, std::move(own), {});
    });
  }

 private:
  static absl::StatusOr<std::shared_ptr<const BackwardFunction>> Make(
      const std::string& text, c10::Device device) {
    auto made = std::make_shared<BackwardFunction>();
    WICK_ASSIGN_OR_RETURN(made->program_, ir::Parse(text));
    const ir::Program& program = made->program_;
    if (program.functions.size() != 1 || !program.states.empty() ||
        program.functions[0]->body().arguments().empty()) {
      return absl::InvalidArgumentError("it is malformed");
    }
    const ir::Function& function = *program.functions[0];
    made->devices_ = {function.body().arguments()[0]->type().device(), device};
    WICK_ASSIGN_OR_RETURN(made->code_, Compile(program, made->devices_));
    made->modes_.emplace(program, function, device.type(), /*gradients=*/false);
    return made;
  }

  ir::Program program_;
  DeviceMap devices_;
  std::vector<Code> code_;
  std::optional<CallModes> modes_;
};

class CapturedBackward final : public autograd::Node {
 public:
  CapturedBackward(std::string_view text, at::TensorList inputs)
      : Node(autograd::collect_next_edges(inputs)), text_(text) {}

  std::string name() const override { return "CapturedBackward"; }

  void AddOutput(const at::Tensor& result, bool is_differentiable) {
    outputs_.emplace_back(result.sizes().vec(), result.options());
    if (is_differentiable) {
      autograd::set_history(result, getptr());
    } else {
      add_input_metadata(undefined_input());
    }
  }
  void Save(const at::Tensor& tensor) {
    saved_.emplace_back(tensor, /*is_output=*/tensor.grad_fn().get() == this);
  }
  void AddArgument(c10::IValue value) { rest_.push_back(std::move(value)); }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (autograd::SavedVariable& saved : saved_) saved.reset_data();
  }

 private:
  Stack ArgumentsFor(const autograd::variable_list& gradients) {
    const std::lock_guard lock(mutex_);
    Stack arguments;
    for (const at::Tensor& gradient : gradients) {
      const auto& [sizes, options] = outputs_.at(arguments.size());
      arguments.emplace_back(gradient.defined() ? gradient
                                                : at::zeros(sizes, options));
    }
    for (const autograd::SavedVariable& saved : saved_)
      arguments.emplace_back(saved.unpack(getptr()));
    arguments.insert(arguments.end(), rest_.begin(), rest_.end());
    return arguments;
  }

  absl::StatusOr<Stack> Run(const autograd::variable_list& gradients) {
    WICK_ASSIGN_OR_RETURN(
        const auto function,
        BackwardFunction::For(text_, outputs_.at(0).second.device()));
    return function->Run(ArgumentsFor(gradients));
  }

  autograd::variable_list apply(autograd::variable_list&& gradients) override {
    const absl::StatusOr<Stack> results = Run(gradients);
    if (!results.ok()) {
      throw std::runtime_error(
          absl::StrCat("in the backward of an autograd.Function: ",
                       results.status().message()));
    }
    autograd::variable_list given(num_outputs());
    for (size_t i = 0; i < given.size(); ++i) {
      if (should_compute_output(i) && !results->at(i).isNone())
        given[i] = results->at(i).toTensor();
    }
    return given;
  }

  std::string text_;
  std::vector<std::pair<std::vector<int64_t>, at::TensorOptions>> outputs_;
  std::vector<autograd::SavedVariable> saved_;
  Stack rest_;
};

std::vector<at::Tensor> AttachBackward(at::TensorList outputs,
                                       at::IntArrayRef differentiable,
                                       at::TensorList inputs,
                                       at::TensorList saved,
                                       at::ArrayRef<at::Scalar> numbers,
                                       at::TensorList constants,
                                       std::string_view text) {
  TORCH_CHECK(!autograd::isFwGradDefinedTensorList(inputs),
              "a program does not hold the jvp of an autograd.Function");
  std::vector<at::Tensor> results;
  for (const at::Tensor& output : outputs) results.push_back(output.detach());
  if (!autograd::compute_requires_grad(inputs)) return results;

  const auto node = c10::make_intrusive<CapturedBackward>(text, inputs);
  for (size_t i = 0; i < results.size(); ++i)
    node->AddOutput(results[i], std::ranges::count(differentiable, i) > 0);
  for (const at::Tensor& tensor : saved) {
    auto is_it = [&](const at::Tensor& other) { return other.is_same(tensor); };
    // A second derivative passes through a saved output as well.
    const size_t output =
        std::ranges::find_if(outputs, is_it) - outputs.begin();
    const bool is_output =
        output < outputs.size() && std::ranges::none_of(inputs, is_it);
    node->Save(is_output ? results[output] : tensor);
  }
  for (const at::Scalar& number : numbers) node->AddArgument(number);
  for (const at::Tensor& constant : constants) node->AddArgument(constant);
  return results;
}

TORCH_LIBRARY_IMPL(wick, Autograd, library) {
  library.impl("custom_backward", &AttachBackward);
}

}  // namespace
}  // namespace wick::runtime
