#include "runtime/node_gradients.h"

#include <algorithm>
#include <utility>

#include "ATen/ops/full.h"
#include "c10/core/GradMode.h"
#include "ir/diagnostic.h"
#include "ir/gradient_operators.h"
#include "runtime/refusals.h"
#include "torch/library.h"

namespace wick::runtime {
namespace {

constexpr std::string_view kUseCompile =
    "train with the model itself, or with wick.compile, which runs such a call "
    "in eager";

std::string MissingBackward(const ir::Node& node, std::string_view why) {
  return ir::Diagnostic(
      "a backward pass has reached an autograd.Function whose backward the "
      "program does not hold",
      node.origin, why, kUseCompile);
}

absl::Status RunMissingBackward(const ir::Node& node, Stack& stack) {
  const std::vector<at::Tensor> inputs = stack[2].toTensorVector();
  const std::vector<int64_t> differentiable = stack[1].toIntVector();
  for (const at::Tensor& input : inputs) {
    TORCH_CHECK(!input._fw_grad(/*level=*/0).defined(),
                "a program does not hold the jvp of an autograd.Function");
  }
  const bool is_needed =
      c10::GradMode::is_enabled() && RequiresGradients(stack[2]);
  c10::List<at::Tensor> results;
  for (const at::Tensor& output : stack[0].toTensorVector()) {
    const bool carries =
        is_needed && std::ranges::count(differentiable, results.size()) > 0;
    results.push_back(
        carries
            ? WithFailingBackward(
                  output, MissingBackward(node, stack[3].toStringRef()), inputs)
            : output.detach());
  }
  stack = {std::move(results)};
  return absl::OkStatus();
}

absl::Status RunRefusal(const ir::Node& node, Stack& stack) {
  const bool is_whole_call = stack[0].isNone();
  if (c10::GradMode::is_enabled() &&
      (is_whole_call || RequiresGradients(stack[0]))) {
    CallRefusals::Refuse(
        is_whole_call ? at::Tensor() : stack[0].toTensor(),
        ir::Diagnostic("a backward pass has reached a step that the program "
                       "cannot take as the model does",
                       node.origin, stack[1].toStringRef(), kUseCompile));
  }
  stack.clear();
  return absl::OkStatus();
}

Operation OwnOperation(const ir::Node& node, Operation plain) {
  if (node.IsOperator(ir::kMissingBackward))
    return [&node](Stack& stack) { return RunMissingBackward(node, stack); };
  if (node.IsOperator(ir::kRefuseGradient))
    return [&node](Stack& stack) { return RunRefusal(node, stack); };
  if (!node.metadata.contains(ir::kThroughData)) return plain;
  if (node.IsOperator("aten.detach.default")) {
    return [](Stack& stack) {
      stack[0] = at::Tensor(stack[0].toTensor().variable_data());
      return absl::OkStatus();
    };
  }
  if (node.IsOperator("aten.set_.source_Tensor")) {
    return [](Stack& stack) {
      stack[0].toTensor().set_data(stack[1].toTensor());
      stack.pop_back();
      return absl::OkStatus();
    };
  }
  return plain;
}

void Detach(const c10::OperatorHandle& op, Stack* stack) {
  const size_t first = stack->size() - op.schema().arguments().size();
  c10::List<at::Tensor> results;
  for (const at::Tensor& output : stack->at(first).toTensorVector())
    results.push_back(output.detach());
  stack->resize(first);
  stack->emplace_back(std::move(results));
}

at::Tensor RequiresGrad(at::TensorList tensors, bool in_grad_mode) {
  const bool answer = (!in_grad_mode || c10::GradMode::is_enabled()) &&
                      std::ranges::any_of(tensors, &at::Tensor::requires_grad);
  return at::full({}, answer, at::kBool);
}

void SetRequiresGrad(const at::Tensor& tensor, bool flag) {
  if (c10::GradMode::is_enabled() && tensor.is_leaf())
    tensor.set_requires_grad(flag);
}

// See ir/gradient_operators.h. The refusals here serve capture's examples.
TORCH_LIBRARY_FRAGMENT(wick, library) {
  library.def(
      "custom_backward(Tensor(a)[] outputs, int[] differentiable, "
      "Tensor[] inputs, Tensor[] saved, Scalar[] numbers, Tensor[] constants, "
      "str backward) -> Tensor(a)[]");
  library.def(
      "missing_backward(Tensor(a)[] outputs, int[] differentiable, "
      "Tensor[] inputs, str why) -> Tensor(a)[]");
  library.def("refuse_gradient(Tensor? tensor, str why) -> ()",
              [](const std::optional<at::Tensor>&, std::string_view) {});
  library.def("requires_grad(Tensor[] tensors, bool in_grad_mode) -> Tensor");
  library.def("set_requires_grad(Tensor(a!) tensor, bool flag) -> ()",
              &SetRequiresGrad);
  // Capture records these two as the operators that they call.
  library.def("data(Tensor(a) tensor) -> Tensor(a)",
              [](const at::Tensor& tensor) { return tensor.detach(); });
  library.def("set_data(Tensor(a!) tensor, Tensor source) -> Tensor(a!)",
              [](const at::Tensor& tensor, const at::Tensor& source) {
                return tensor.set_(source);
              });
}

TORCH_LIBRARY_IMPL(wick, CompositeExplicitAutograd, library) {
  for (const char* name : {"custom_backward", "missing_backward"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&Detach>());
  library.impl("requires_grad", &RequiresGrad);
}

TORCH_LIBRARY_IMPL(wick, Autograd, library) {
  library.impl("requires_grad", torch::CppFunction::makeFallthrough());
}

}  // namespace

Operation WithGradientsOf(const ir::Node& node, Operation plain) {
  Operation operation = OwnOperation(node, std::move(plain));
  if (node.mode.grad == ir::Mode::Grad::kInherit) return operation;
  return [&node, operation = std::move(operation)](Stack& stack) {
    if (!c10::GradMode::is_enabled()) return operation(stack);
    if (node.mode.grad == ir::Mode::Grad::kCustomBackward &&
        std::ranges::any_of(stack, RequiresGradients)) {
      CallRefusals::RefuseAllResults(MissingBackward(node, ""));
    }
    const c10::NoGradGuard no_grad;
    return operation(stack);
  };
}

}  // namespace wick::runtime
