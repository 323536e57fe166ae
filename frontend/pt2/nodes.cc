#include "frontend/pt2/nodes.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "frontend/pt2/arithmetic.h"
#include "frontend/pt2/expression.h"
#include "frontend/pt2/failures.h"
#include "frontend/pt2/higher_order.h"
#include "frontend/pt2/operator_calls.h"
#include "frontend/pt2/vmap.h"
#include "ir/diagnostic.h"
#include "ir/support/status_macros.h"

namespace wick::pt2 {
namespace {

absl::Status ImportArithmetic(Scope& scope, const Node& node) {
  std::vector<ir::Operand> operands;
  for (const Input& input : node.inputs) {
    WICK_ASSIGN_OR_RETURN(operands.emplace_back(),
                          scope.Resolve(input.argument));
  }
  if (operands.size() == 1 && operands[0].As<ir::Operand::List>()) {
    operands = ir::Operand::List(*operands[0].As<ir::Operand::List>());
  }
  const std::optional<ir::Operand> result =
      ApplyFunction(scope.builder(), PlainFunctionName(node.target), operands);
  if (!result) {
    return Refused("its graph calls the Python function ", node.target,
                   "; run_decompositions() may turn that into operators");
  }
  return scope.BindAll(node.outputs, {{Binding{*result}}});
}

// For a node that export has added, such as a check on a size.
std::shared_ptr<const ir::SourceLocation> LocationOfInput(const Scope& scope,
                                                          const Node& node) {
  for (const Input& input : node.inputs) {
    const auto found = scope.names().find(input.argument.name);
    if (found == scope.names().end()) continue;
    const ir::Value* value = found->second.operand.value();
    if (value != nullptr && value->node() != nullptr &&
        value->node()->origin.location) {
      return value->node()->origin.location;
    }
  }
  return nullptr;
}

void TakeSurroundings(Scope& scope, const Node& node) {
  Context& context = scope.context();
  const auto [entry, is_new] =
      context.provenances.try_emplace({node.stack_trace, node.module_stack});
  Provenance& provenance = entry->second;
  if (is_new) provenance = ReadStackTrace(node.stack_trace, node.module_stack);
  Surroundings& surroundings = context.builder.surroundings;
  if (provenance.location) surroundings.location = provenance.location;
  if (!surroundings.location)
    surroundings.location = LocationOfInput(scope, node);
  if (provenance.has_custom_backward &&
      surroundings.grad == ir::Mode::Grad::kInherit) {
    surroundings.grad = ir::Mode::Grad::kCustomBackward;
  }
  if (!surroundings.ignores_module_stacks) {
    surroundings.module_stack = node.module_stack;
  }
  for (const auto& [key, value] : node.custom)
    surroundings.metadata[key] = value;
}

absl::Status Locate(const absl::Status& error, const Surroundings& where) {
  constexpr std::string_view kIsLocated = "wick/pt2_is_located";
  if (error.GetPayload(kIsLocated)) return error;
  absl::Status located(
      error.code(), ir::Diagnostic(error.message(), {where.location}, "", ""));
  located.SetPayload(kIsLocated, absl::Cord());
  return located;
}

}  // namespace

absl::Status ImportNodes(Scope& scope) {
  Surroundings& surroundings = scope.builder().surroundings;
  const Surroundings outside = surroundings;
  Vmaps vmaps(scope);
  for (const Node& node : scope.graph().nodes) {
    TakeSurroundings(scope, node);
    const absl::Status status =
        Vmaps::Handles(node) ? vmaps.Import(node) : ImportCall(scope, node);
    if (!status.ok()) return Locate(status, surroundings);
    surroundings = outside;
  }
  return vmaps.Finish();
}

absl::Status ImportCall(Scope& scope, const Node& node) {
  std::string_view name = node.target;
  if (absl::ConsumePrefix(&name, "torch.ops.higher_order.")) {
    return ImportHigherOrder(scope, node, name);
  }
  if (absl::ConsumePrefix(&name, "torch.ops.")) {
    return ImportOperator(scope, node, std::string(name));
  }
  return ImportArithmetic(scope, node);
}

}  // namespace wick::pt2
