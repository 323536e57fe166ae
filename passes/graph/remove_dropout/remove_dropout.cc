#include "passes/graph/remove_dropout/remove_dropout.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "ir/operators.h"
#include "ir/region_edits.h"
#include "ir/rewriter.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

constexpr std::string_view kDropouts[] = {
    "aten.dropout", "aten.feature_dropout", "aten.alpha_dropout",
    "aten.feature_alpha_dropout"};

bool IsIdleDropout(const ir::Node& node) {
  if (std::ranges::count(kDropouts,
                         absl::StripSuffix(ir::BaseNameOf(node), "_")) == 0 ||
      node.results().size() != 1) {
    return false;
  }
  // A probability that is an input, or is out of range, may have to be refused.
  const std::optional<double> p = ir::ArgumentOf(node, "p").AsReal();
  return p == 0.0 ||
         (p > 0.0 && p <= 1.0 && ir::ArgumentOf(node, "train") == false);
}

}  // namespace

absl::StatusOr<bool> RemoveDropout(ir::Program& program) {
  return ir::RewriteNodes(program, [](ir::Rewriter& rewriter, ir::Node& node) {
    if (!IsIdleDropout(node) ||
        !ir::CanReplace(rewriter.program(), *node.result(), node.operand(0))) {
      return false;
    }
    rewriter.ReplaceAndErase(node, node.operand(0));
    return true;
  });
}

WICK_REGISTER_GRAPH_PASS("remove_dropout", RemoveDropout,
                         "Removes dropout that is switched off.");

}  // namespace wick
