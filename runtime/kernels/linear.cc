#include "ATen/ops/linear.h"

#include "ir/support/status_macros.h"
#include "runtime/kernels/activation.h"
#include "runtime/kernels/kernels.h"

namespace wick::runtime {

absl::StatusOr<Operation> MakeLinearKernel(std::span<const Source> arguments) {
  const c10::IValue *weight = arguments[1].constant(),
                    *scales = arguments[5].constant();
  if (!weight || !arguments[2].constant() || !scales) {
    return absl::InvalidArgumentError(
        "its weight, bias and scales must be weights of the program");
  }
  if (scales->isTensor() != (weight->toTensor().scalar_type() == c10::kChar)) {
    return absl::InvalidArgumentError("scales go with a weight in int8");
  }
  WICK_ASSIGN_OR_RETURN(const Activation* activation,
                        FindActivation(arguments[4]));
  return [activation](Stack& stack) {
    at::Tensor wide = stack[1].toTensor();
    if (wide.scalar_type() == c10::kBFloat16) wide = wide.to(c10::kFloat);
    if (stack[5].isTensor()) wide = wide.mul(stack[5].toTensor().unsqueeze(1));
    stack[0] = activation->Finish(at::linear(stack[0].toTensor(), wide,
                                             stack[2].toOptional<at::Tensor>()),
                                  TensorOrNone(stack[3]));
    return absl::OkStatus();
  };
}

}  // namespace wick::runtime
