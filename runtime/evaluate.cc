#include "runtime/evaluate.h"

#include <algorithm>
#include <utility>

#include "c10/core/GradMode.h"
#include "c10/core/impl/LocalDispatchKeySet.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "runtime/operators.h"

namespace wick::runtime {
namespace {

absl::StatusOr<std::vector<Known>> Evaluate(const ir::Program& program,
                                            const ir::Node& node) {
  const c10::NoGradGuard no_grad;
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(
      c10::autocast_dispatch_keyset);
  std::vector<at::Tensor> inputs;
  auto resolve = [&](const ir::Value* value) {
    const ir::Weight& weight = program.weights.at(value->node()->name());
    return Source::Constant(inputs.emplace_back(
        ir::ToTensor(weight).detach().to(c10::Device(weight.type.device()))));
  };
  WICK_ASSIGN_OR_RETURN(PreparedOperator prepared,
                        PrepareOperator(node, {}, resolve));
  Stack stack;
  for (const Source& operand : prepared.operands)
    stack.push_back(operand.Fetch({}));
  WICK_RETURN_IF_ERROR(prepared.operation(stack));

  auto to_weight = [&](const at::Tensor& tensor) {
    const bool is_view = std::ranges::any_of(
        inputs,
        [&](const at::Tensor& input) { return tensor.is_alias_of(input); });
    return is_view ? ir::ShareWeight(tensor) : ir::AdoptWeight(tensor);
  };
  std::vector<Known> results;
  for (const c10::IValue& result : stack) {
    if (result.isTensor()) {
      WICK_ASSIGN_OR_RETURN(results.emplace_back(),
                            to_weight(result.toTensor()));
    } else if (result.isTensorList()) {
      std::vector<ir::Weight> weights;
      for (const at::Tensor& item : result.toTensorVector()) {
        WICK_ASSIGN_OR_RETURN(weights.emplace_back(), to_weight(item));
      }
      results.emplace_back(std::move(weights));
    } else {
      WICK_ASSIGN_OR_RETURN(results.emplace_back(), ir::ToConstant(result));
    }
  }
  return results;
}

}  // namespace

absl::StatusOr<std::vector<Known>> EvaluateNode(const ir::Program& program,
                                                const ir::Node& node) {
  try {
    return Evaluate(program, node);
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(ir::MessageOf(error));
  }
}

}  // namespace wick::runtime
