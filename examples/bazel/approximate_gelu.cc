#include <algorithm>
#include <string>

#include "approximate_gelu.pb.h"
#include "ir/alteration.h"
#include "passes/manager/registry.h"

namespace acme {
namespace {

namespace ir = wick::ir;

bool IsSkipped(const ir::Node& node, const ApproximateGeluOptions& options) {
  for (const auto* call = node.origin.call; call; call = call->parent) {
    if (std::ranges::count(options.skip(), call->path) > 0) return true;
  }
  return false;
}

absl::StatusOr<bool> ApproximateGelu(ir::Program& program,
                                     const ApproximateGeluOptions& options) {
  const ir::Operand tanh = std::string("tanh");
  bool changed = false;
  for (const auto& function : program.functions) {
    for (ir::Node* node : ir::CollectPreOrder(function->body())) {
      if (!node->IsOperator("aten.gelu.default")) continue;
      if (node->operands().back() == tanh || IsSkipped(*node, options))
        continue;
      node->set_operands({node->operand(0), tanh});
      changed = true;
    }
  }
  if (changed) ir::NoteAlteration(program, "approximate_gelu");
  return changed;
}

WICK_REGISTER_GRAPH_PASS("approximate_gelu", ApproximateGelu,
                         "Computes GELU through tanh.");

}  // namespace
}  // namespace acme
