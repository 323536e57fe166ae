#include "frontend/pt2/operator_calls.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "frontend/pt2/arithmetic.h"
#include "frontend/pt2/failures.h"
#include "ir/operators.h"
#include "ir/support/status_macros.h"

namespace wick::pt2 {
namespace {

using enum ir::Primitive;
using ir::Operand;
using ir::Type;
using Operands = std::vector<Operand>;

Operand ReadSize(Scope& scope, ir::Value* tensor, const Operand& dim) {
  const Type type = tensor->type();
  const int64_t* index = dim.As<int64_t>();
  ir::SizeExpr size = ir::SizeExpr::Unknown();
  if (index != nullptr && *index >= -type.rank() && *index < type.rank()) {
    std::vector<ir::SizeExpr> sizes = type.sizes();
    ir::SizeExpr& declared = sizes[*index < 0 ? *index + type.rank() : *index];
    // Export reads from a node's result only a size that depends on data.
    if (tensor->node() != nullptr &&
        !scope.context().sizes.Introduces(declared)) {
      declared = ir::SizeExpr::Unknown();
      tensor->set_type(type.WithSizes(sizes));
    }
    size = declared;
  }
  return scope.builder().Primitive(kSize, {tensor, dim}, Type::Int(size));
}

// Null unless the operator asks about the layout of its first operand.
std::optional<Operand> AskTensor(Scope& scope, std::string_view name,
                                 const Operands& operands) {
  if (operands.empty() || !TypeOrNone(operands[0]).is_tensor()) return {};
  ir::Value* tensor = operands[0].value();
  Builder& builder = scope.builder();
  if (name == "aten.sym_size.int" || name == "aten.size.int") {
    return ReadSize(scope, tensor, operands.back());
  }
  if (name == "aten.sym_stride.int" || name == "aten.stride.int") {
    return builder.Primitive(kStride, operands, Type::Int());
  }
  if (name == "aten.sym_storage_offset.default") {
    return builder.Primitive(kStorageOffset, operands, Type::Int());
  }
  if (name == "aten.sym_is_contiguous.default") {
    return builder.Primitive(
        kIsContiguous,
        {tensor, operands.size() > 1 ? operands[1] : ir::Format::kContiguous},
        Type::Bool());
  }
  if (name != "aten.sym_numel.default") return {};
  Operand count = 1;
  for (int d = 0; d < tensor->type().rank(); ++d) {
    count = builder.Arithmetic(kMul, count, ReadSize(scope, tensor, d));
  }
  return count;
}

// The runtime checks each tensor's dtype anyway, and may move it to another
// device.
bool IsImpliedByType(const Operands& assertion) {
  const Type type = TypeOrNone(assertion[0]);
  return std::all_of(
      assertion.begin() + 1, assertion.end(), [&](const Operand& x) {
        return x.is_none() || x == type.dtype() || x == ir::Format::kStrided ||
               x.As<ir::Device>() != nullptr;
      });
}

// Export detaches each literal in place, which passes would take for a write.
bool IsFreshLiteral(const Operand& operand) {
  const ir::Value* value = operand.value();
  return value != nullptr && !value->is_used() && value->node() != nullptr &&
         value->node()->IsOperator("aten.lift_fresh_copy.default");
}

void GuardAssertion(Builder& builder, const Operands& operands) {
  const auto* message = operands.back().As<std::string>();
  builder.Guard(TruthOf(builder, operands[0]), true, "",
                absl::StrCat("torch.export added this check (",
                             message ? *message : "", ")"));
}

absl::Status AddCall(Scope& scope, const std::string& name, Operands operands,
                     std::span<const Argument> outputs) {
  // No result is sometimes written as one None.
  const ir::OperatorSchema* schema = ir::FindOperator(name);
  if (outputs.size() == 1 && outputs[0].kind == Argument::Kind::kConstant &&
      (schema == nullptr || schema->result_count == 0)) {
    outputs = {};
  }
  if (schema != nullptr && schema->result_count != outputs.size()) {
    return Refused("its call of ", name, " has ", outputs.size(),
                   " results, where this LibTorch has ", schema->result_count);
  }
  std::vector<Type> types;
  for (const Argument& output : outputs) {
    WICK_ASSIGN_OR_RETURN(Type type, scope.TypeOf(output));
    const bool is_unproven =
        type.kind() == Type::Kind::kInt &&
        !scope.context().sizes.Introduces(type.int_value());
    types.push_back(is_unproven ? Type::Int() : type);
  }
  const ir::Node& call = scope.builder().Add(ir::NodeKind::kOperator, name,
                                             std::move(operands), types);
  for (size_t i = 0; i < outputs.size(); ++i) {
    scope.Bind(outputs[i], {call.result(i)});
    if (outputs[i].kind != Argument::Kind::kList) continue;
    ir::Node& unpack = scope.builder().Add(ir::NodeKind::kPrimitive, "unpack",
                                           {call.result(i)});
    for (const Argument& item : outputs[i].items) {
      WICK_ASSIGN_OR_RETURN(const Type type, scope.TypeOf(item));
      scope.Bind(item, {unpack.AddResult(type)});
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CallOperator(Scope& scope, const std::string& name,
                          const std::vector<NamedOperand>& arguments,
                          std::span<const Argument> outputs) {
  WICK_ASSIGN_OR_RETURN(Operands operands, ArrangeArguments(name, arguments));
  if (const std::optional<Operand> answer = AskTensor(scope, name, operands)) {
    return scope.BindAll(outputs, {{Binding{*answer}}});
  }
  if (name == "aten._assert_scalar.default") {
    GuardAssertion(scope.builder(), operands);
    return absl::OkStatus();
  }
  if (name == "aten._assert_tensor_metadata.default" &&
      IsImpliedByType(operands)) {
    return absl::OkStatus();
  }
  if (name == "aten.detach_.default" && IsFreshLiteral(operands[0])) {
    return scope.BindAll(outputs, {{Binding{operands[0]}}});
  }
  return AddCall(scope, name, std::move(operands), outputs);
}

absl::Status ImportOperator(Scope& scope, const Node& node,
                            const std::string& name) {
  std::vector<NamedOperand> arguments;
  for (const Input& input : node.inputs) {
    WICK_ASSIGN_OR_RETURN(Operand operand, scope.Resolve(input.argument));
    arguments.push_back({input.name, std::move(operand), input.is_keyword});
  }
  return CallOperator(scope, name, arguments, node.outputs);
}

}  // namespace wick::pt2
