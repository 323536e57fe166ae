#include "frontend/capture/unbinding.h"

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/support/status_macros.h"

namespace wick::capture {
namespace {

// Refuses a number that Python has taken from made-up weights, and from nothing
// that differs from call to call: its guard would fail on every call.
absl::Status CheckGuards(const ir::Function& function,
                         const std::set<std::string>& names) {
  // For each value that is the same in every call: a made-up weight that it
  // depends on, or null.
  absl::flat_hash_map<const ir::Value*, const std::string*> fixed;
  for (const ir::Node* node : ir::CollectPreOrder(function.body())) {
    const bool is_param = node->kind() == ir::NodeKind::kParam;
    const std::string* source =
        is_param && names.contains(node->name()) ? &node->name() : nullptr;
    bool is_fixed =
        node->regions().empty() && node->kind() != ir::NodeKind::kReadState;
    node->ForEachInput([&](const ir::Value* input) {
      const auto found = fixed.find(input);
      is_fixed &= found != fixed.end();
      if (found != fixed.end() && source == nullptr) source = found->second;
    });
    if (!is_fixed) continue;
    for (const ir::Value* result : node->results()) fixed[result] = source;
    if (node->kind() != ir::NodeKind::kGuard || source == nullptr ||
        node->operand(1).As<bool>()) {
      continue;
    }
    return absl::FailedPreconditionError(ir::Diagnostic(
        "the model needs a plain number from a weight on the meta device",
        node->origin,
        absl::StrCat(ir::SelfPath(*source), " has no numbers there"),
        "give that one tensor its real numbers before capture"));
  }
  return absl::OkStatus();
}

absl::Status CheckDevices(const ir::Function& function) {
  for (const ir::Node* node : ir::CollectPreOrder(function.body())) {
    for (const ir::Value* result : node->results()) {
      if (!result->type().is_tensor() || result->type().device() != "meta")
        continue;
      return absl::FailedPreconditionError(ir::Diagnostic(
          "the model goes on using the meta device", node->origin,
          "it has kept that device, or a tensor that capture cannot replace",
          "take the device from an input, or build the model under "
          "wick.parameters_on_meta()"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Unbind(ir::Program& program, const std::set<std::string>& names) {
  for (const auto& function : program.functions) {
    WICK_RETURN_IF_ERROR(CheckDevices(*function));
    WICK_RETURN_IF_ERROR(CheckGuards(*function, names));
  }
  for (const std::string& name : names) program.weights.at(name).data = nullptr;
  return absl::OkStatus();
}

}  // namespace wick::capture
