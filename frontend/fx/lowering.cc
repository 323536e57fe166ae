#include "frontend/fx/lowering.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "frontend/fx/closures.h"
#include "frontend/fx/sharing.h"
#include "frontend/fx/stages.h"
#include "ir/diagnostic.h"
#include "ir/python_calls.h"
#include "ir/support/status_macros.h"

namespace wick::fx {
namespace {

absl::Status RefuseCalls(const ir::Function& function) {
  for (const ir::Node* node : ir::CollectPreOrder(function.body())) {
    if (node->kind() == ir::NodeKind::kCall)
      return absl::InternalError("a call is left in the method");
    if (!node->IsOperator(ir::kPythonCall)) continue;
    return absl::UnimplementedError(ir::Diagnostic(
        absl::StrCat("this program calls ", ir::CalleeOf(*node),
                     " in Python, which takes wick to run"),
        node->origin, ir::ReasonForPython(*node),
        "write this step with torch operators, or make it a custom operator"));
  }
  return absl::OkStatus();
}

// The stages make these freely.
void EraseUnusedConversions(ir::Function& function) {
  const std::vector<ir::Node*> nodes = ir::CollectPreOrder(function.body());
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const ir::Node& each = **node;
    const bool is_conversion = each.primitive() == ir::Primitive::kSize ||
                               each.IsOperator("aten.scalar_tensor.default") ||
                               (each.IsOperator("aten.item.default") &&
                                each.operand(0).value()->type().rank() == 0);
    if (is_conversion && !each.HasUsedResults()) (*node)->Erase();
  }
}

std::map<const ir::Node*, Closure> FindClosures(const ir::Function& function) {
  const Sharing sharing(function);
  std::map<const ir::Node*, Closure> closures;
  for (const ir::Node* node : ir::CollectPreOrder(function.body())) {
    if (node->regions().empty()) continue;
    Closure& closure = closures[node];
    closure.values = CapturedBy(*node);
    for (size_t i = 0; i < closure.values.size(); ++i) {
      if (sharing.IsWrittenInside(closure.values[i], *node))
        closure.written.push_back(static_cast<int>(i));
    }
  }
  return closures;
}

}  // namespace

absl::StatusOr<Lowered> Lower(const ir::Program& program,
                              std::string_view method,
                              const Interface& interface) {
  const ir::Method* found = program.FindMethod(method);
  if (found == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat("the program has no method '", method, "'"));
  }
  Lowered lowered;
  lowered.source = program.Clone();
  ir::Function& source = *lowered.source.FindFunction(found->function);
  WICK_RETURN_IF_ERROR(RefuseCalls(source));
  WICK_RETURN_IF_ERROR(AssertInsteadOfRaising(source));
  const std::set<std::string> assigned = HoistStates(lowered.source, source);
  WICK_RETURN_IF_ERROR(Flatten(source, interface, assigned, lowered));
  ir::Function& function = *lowered.function;
  PadGrowingTensors(function);
  UsePlainOperators(function);
  SelectNumbers(function);
  FitRegions(function);
  EraseUnusedConversions(function);
  CutGradients(function);
  SeparateTensors(lowered.source, function);
  lowered.closures = FindClosures(function);
  return lowered;
}

}  // namespace wick::fx
