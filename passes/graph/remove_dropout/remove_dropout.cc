#include "passes/graph/remove_dropout/remove_dropout.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "ir/alteration.h"
#include "ir/operators.h"
#include "ir/region_edits.h"
#include "ir/rewriter.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

constexpr std::string_view kDropouts[] = {
    "aten.dropout", "aten.feature_dropout", "aten.alpha_dropout",
    "aten.feature_alpha_dropout"};

bool IsDropout(const ir::Node& node) {
  return std::ranges::count(kDropouts,
                            absl::StripSuffix(ir::BaseNameOf(node), "_")) > 0 &&
         node.results().size() == 1;
}

bool IsIdle(const ir::Node& node) {
  // A probability that is an input, or is out of range, may have to be refused.
  const std::optional<double> p = ir::ArgumentOf(node, "p").AsReal();
  return p == 0.0 ||
         (p > 0.0 && p <= 1.0 && ir::ArgumentOf(node, "train") == false);
}

// For attention and recurrent layers, which have dropout built in.
bool SwitchOff(ir::Node& node) {
  const ir::OperatorSchema* schema = ir::FindOperator(node.name());
  if (schema == nullptr || !schema->name.starts_with("aten.")) return false;
  for (const char* name : {"dropout_p", "dropout"}) {
    const std::optional<size_t> index = schema->IndexOf(name);
    if (index && *index < node.operands().size() &&
        node.operand(*index).AsReal() != 0.0 &&
        ir::ArgumentOf(node, "train") != false) {
      node.set_operand(*index, 0.0);
      return true;
    }
  }
  return false;
}

}  // namespace

absl::StatusOr<bool> RemoveDropout(ir::Program& program,
                                   const RemoveDropoutOptions& options) {
  bool is_altered = false;
  const bool changed = ir::RewriteNodes(program, [&](ir::Rewriter& rewriter,
                                                     ir::Node& node) {
    if (options.all() && node.kind() == ir::NodeKind::kOperator &&
        SwitchOff(node)) {
      is_altered = true;
      return true;
    }
    if (!IsDropout(node) || !(IsIdle(node) || options.all()) ||
        !ir::CanReplace(rewriter.program(), *node.result(), node.operand(0))) {
      return false;
    }
    is_altered |= !IsIdle(node);
    rewriter.ReplaceAndErase(node, node.operand(0));
    return true;
  });
  if (is_altered) ir::NoteAlteration(program, "remove_dropout");
  return changed;
}

WICK_REGISTER_GRAPH_PASS("remove_dropout", RemoveDropout,
                         "Removes dropout that is switched off.");

}  // namespace wick
