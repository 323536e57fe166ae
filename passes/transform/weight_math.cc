#include "passes/transform/weight_math.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/support/status_macros.h"
#include "runtime/evaluate.h"

namespace wick::transform {

using ir::Operand;
using ir::Weight;

absl::StatusOr<Weight> BoundWeight(const ir::Program& program,
                                   const std::string& name) {
  const Weight& weight = program.weights.at(name);
  if (weight.data != nullptr) return weight;
  return absl::FailedPreconditionError(absl::StrCat(
      "the weight '", name,
      "' has no numbers yet; bind the program to a checkpoint first"));
}

absl::StatusOr<Weight> Compute(
    std::string_view op,
    const std::vector<std::variant<Weight, Operand>>& operands) {
  ir::Program scratch;
  ir::Function function("compute");
  std::vector<Operand> inputs;
  inputs.reserve(operands.size());
  for (const auto& operand : operands) {
    if (const auto* weight = std::get_if<Weight>(&operand)) {
      const std::string name = scratch.AddWeight("operand", *weight);
      inputs.emplace_back(function.body()
                              .Append(ir::NodeKind::kParam, name, {})
                              ->AddResult(weight->type));
    } else {
      inputs.push_back(std::get<Operand>(operand));
    }
  }
  ir::Node& node = *function.body().Append(ir::NodeKind::kOperator,
                                           std::string(op), std::move(inputs));
  node.AddResult(ir::Type::AnyTensor());
  WICK_ASSIGN_OR_RETURN(const auto results,
                        runtime::EvaluateNode(scratch, node));
  return std::get<Weight>(results.front());
}

absl::StatusOr<Weight> WeightAfter(const ir::Program& program,
                                   const WeightPath& path,
                                   const std::vector<ir::Node*>& parts) {
  WICK_ASSIGN_OR_RETURN(Weight weight,
                        BoundWeight(program, path.param->name()));
  for (const ir::Node* part : parts) {
    std::vector<std::variant<Weight, Operand>> operands = {weight};
    for (size_t i = 1; i < part->operands().size(); ++i) {
      const ir::Node* maker = MakerOf(part->operand(i));
      if (part->operand(i).is_constant()) {
        operands.emplace_back(part->operand(i));
      } else if (maker != nullptr && maker->kind() == ir::NodeKind::kParam) {
        WICK_ASSIGN_OR_RETURN(operands.emplace_back(),
                              BoundWeight(program, maker->name()));
      } else {
        return absl::FailedPreconditionError(
            absl::StrCat("a step on the weight '", path.param->name(),
                         "' depends on the program's inputs"));
      }
    }
    WICK_ASSIGN_OR_RETURN(weight, Compute(part->name(), operands));
  }
  return weight;
}

absl::StatusOr<std::vector<float>> NumbersOf(const Weight& weight) {
  WICK_ASSIGN_OR_RETURN(
      const Weight dense,
      Compute("aten.to.dtype",
              {weight, Operand(ir::DType::kF32), Operand(false), Operand(true),
               Operand(ir::Format::kContiguous)}));
  WICK_ASSIGN_OR_RETURN(const ir::HostTensor host, dense.data->ToHost());
  WICK_ASSIGN_OR_RETURN(const std::string_view bytes, host.Extent());
  std::vector<float> numbers(bytes.size() / sizeof(float));
  std::ranges::copy(bytes, reinterpret_cast<char*>(numbers.data()));
  return numbers;
}

int64_t ElementsOf(const ir::Type& weight_type) {
  int64_t count = 1;
  for (const ir::SizeExpr& size : weight_type.sizes()) count *= size.offset();
  return count;
}

Weight WeightFrom(const ir::Type& type, std::string bytes) {
  auto owner = std::make_shared<const std::string>(std::move(bytes));
  ir::HostTensor tensor = {type.dtype(), *type.StaticSizes()};
  tensor.strides.assign(tensor.sizes.size(), 1);
  for (size_t d = tensor.sizes.size(); d-- > 1;)
    tensor.strides[d - 1] = tensor.strides[d] * tensor.sizes[d];
  tensor.storage = *owner;
  tensor.owner = std::move(owner);
  return {type, ir::MakeWeightData(std::move(tensor))};
}

}  // namespace wick::transform
