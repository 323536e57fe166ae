#include "ir/unsafe_operators.h"

#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/gradient_operators.h"
#include "ir/parser.h"
#include "ir/python_calls.h"
#include "ir/support/status_macros.h"

namespace wick::ir {
namespace {

constexpr std::string_view kFiles = "it reads or writes files";
constexpr std::string_view kMemory =
    "it trusts sizes or indices, and so can reach any memory";
constexpr std::string_view kProcesses = "it talks to other processes";

// By how an operator's name begins.
constexpr std::pair<std::string_view, std::string_view> kUnsafe[] = {
    {"aten.from_file.", kFiles},
    {"debugprims.", kFiles},
    {"aten._embedding_bag_backward.", kMemory},
    {"aten._embedding_bag_dense_backward.", kMemory},
    {"aten._embedding_bag_per_sample_weights_backward.", kMemory},
    {"aten._nested_view_from_", kMemory},
    {"aten._reshape_alias", kMemory},
    {"aten._sparse_bs", kMemory},
    {"aten._sparse_co", kMemory},
    {"aten._sparse_cs", kMemory},
    {"aten.adaptive_max_pool2d_backward.", kMemory},
    {"aten.adaptive_max_pool3d_backward.", kMemory},
    {"aten.fractional_max_pool2d_backward.", kMemory},
    {"aten.fractional_max_pool3d_backward.", kMemory},
    {"aten.max_pool2d_with_indices_backward.", kMemory},
    {"aten.max_pool3d_with_indices_backward.", kMemory},
    {"aten.sparse_bs", kMemory},
    {"aten.sparse_co", kMemory},
    {"aten.sparse_cs", kMemory},
    {"inductor.", kMemory},
    {"mkldnn.data_ptr.", kMemory},
    {"_c10d_functional", kProcesses},
    {"_dtensor.", kProcesses},
    {"c10d", kProcesses},
    {"symm_mem.", kProcesses},
};

std::string_view DangerOf(const Node& node, bool is_in_backward) {
  // Those of the program itself are a matter for `allow_python`.
  if (is_in_backward && node.IsOperator(kPythonCall)) return "it calls Python";
  for (const auto& [start, danger] : kUnsafe) {
    if (node.name().starts_with(start)) return danger;
  }
  return "";
}

absl::Status Refuse(const Program& program, int depth);

absl::Status RefuseInBackward(const Node& node, int depth) {
  constexpr int kMaxDepth = 16;
  if (depth == kMaxDepth) return absl::DataLossError("backwards nest too deep");
  for (const Operand& operand : node.operands()) {
    const auto* text = operand.As<std::string>();
    if (text == nullptr) continue;
    // What does not parse cannot run either.
    const absl::StatusOr<Program> backward = Parse(*text);
    if (backward.ok()) WICK_RETURN_IF_ERROR(Refuse(*backward, depth + 1));
  }
  return absl::OkStatus();
}

absl::Status Refuse(const Program& program, int depth) {
  for (const auto& function : program.functions) {
    for (const Node* node : CollectPreOrder(function->body())) {
      if (node->kind() != NodeKind::kOperator) continue;
      if (node->IsOperator(kCustomBackward)) {
        WICK_RETURN_IF_ERROR(RefuseInBackward(*node, depth));
      }
      const std::string_view danger = DangerOf(*node, depth > 0);
      if (danger.empty()) continue;
      return absl::FailedPreconditionError(Diagnostic(
          absl::StrCat("the program uses the unsafe operator ", node->name()),
          node->origin, danger,
          "if you trust the file, load it with allow_unsafe_operators, or give "
          "the command --allow-unsafe-operators"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RefuseUnsafeOperators(const Program& program) {
  return Refuse(program, 0);
}

}  // namespace wick::ir
