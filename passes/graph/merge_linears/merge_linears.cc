#include "passes/graph/merge_linears/merge_linears.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "ir/operators.h"
#include "ir/rewriter.h"
#include "ir/user_metadata.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::Node;
using ir::Operand;
using ir::Rewriter;
using ir::Value;
using Siblings = std::vector<Node*>;

const ir::Type& WeightTypeOf(const Node& linear) {
  return linear.operand(1).value()->type();
}
int64_t WidthOf(const Node& linear) {
  return WeightTypeOf(linear).sizes()[0].offset();
}
bool HasBias(const Node& linear) {
  return !ir::ArgumentOf(linear, "bias").is_none();
}

bool IsCandidate(Rewriter& rewriter, const Node& node,
                 const MergeLinearsOptions& options) {
  if (!node.IsOperator("aten.linear.default") || node.results().size() != 1 ||
      !rewriter.WeightOf(ir::ArgumentOf(node, "weight")) ||
      !node.operand(0).value() || WeightTypeOf(node).rank() != 2 ||
      !WeightTypeOf(node).StaticSizes() ||
      WidthOf(node) > options.max_out_features() ||
      node.result()->type().rank() == 0) {
    return false;
  }
  if (HasBias(node)) {
    const ir::Weight* bias = rewriter.WeightOf(node.operand(2));
    if (!bias || !bias->type.SameTensorAs(
                     WeightTypeOf(node).WithSizes({WidthOf(node)}))) {
      return false;
    }
  }
  return !rewriter.aliases().IsWritten(node.result()) &&
         rewriter.CanChangeStrides(node.result());
}

bool CanJoin(const Rewriter& rewriter, const Node& first, const Node& node) {
  const ir::Type &a = WeightTypeOf(first), &b = WeightTypeOf(node);
  return &first.parent() == &node.parent() && first.mode == node.mode &&
         a.dtype() == b.dtype() && a.sizes()[1].SameAs(b.sizes()[1]) &&
         HasBias(first) == HasBias(node) &&
         ir::HaveSameUserMetadata(first.metadata, node.metadata) &&
         !rewriter.aliases().IsWrittenBetween(node.operand(0).value(), first,
                                              node);
}

void Merge(Rewriter& rewriter, const Siblings& siblings) {
  Node& first = *siblings.front();
  int64_t width = 0;
  for (const Node* linear : siblings) width += WidthOf(*linear);
  auto join = [&](size_t operand) {
    Operand::List parts;
    for (const Node* linear : siblings) {
      parts.emplace_back(rewriter.EmitParam(
          first, linear->operand(operand).value()->node()->name()));
    }
    const ir::Type& type = parts[0].value()->type();
    std::vector<ir::SizeExpr> sizes = type.sizes();
    sizes[0] = width;
    Value* joined = rewriter.Emit(first, "aten.cat.default", {parts},
                                  type.WithSizes(sizes));
    joined->node()->mode.autocast.reset();
    return joined;
  };
  std::vector<Operand> operands = {first.operand(0), join(1)};
  if (HasBias(first)) operands.emplace_back(join(2));
  std::vector<ir::SizeExpr> sizes = first.result()->type().sizes();
  sizes.back() = width;
  Value* merged =
      rewriter.Emit(first, "aten.linear.default", std::move(operands),
                    first.result()->type().WithSizes(std::move(sizes)));
  int64_t start = 0;
  for (Node* linear : siblings) {
    Value* part = rewriter.Emit(*linear, "aten.narrow.default",
                                {merged, -1, start, WidthOf(*linear)},
                                linear->result()->type());
    start += WidthOf(*linear);
    rewriter.ChangeStrides(part);
    rewriter.ReplaceAndErase(*linear, part);
  }
}

}  // namespace

absl::StatusOr<bool> MergeLinears(ir::Program& program,
                                  const MergeLinearsOptions& options) {
  return ir::RewriteFunctions(program, [&](Rewriter& rewriter) {
    std::vector<Siblings> groups;
    absl::flat_hash_map<const Value*, std::vector<size_t>> groups_reading;
    for (Node* node : ir::CollectPreOrder(rewriter.function().body())) {
      if (!IsCandidate(rewriter, *node, options)) continue;
      std::vector<size_t>& readers = groups_reading[node->operand(0).value()];
      auto group = std::ranges::find_if(readers, [&](size_t index) {
        return CanJoin(rewriter, *groups[index][0], *node);
      });
      if (group != readers.end()) {
        groups[*group].push_back(node);
      } else {
        readers.push_back(groups.size());
        groups.push_back({node});
      }
    }
    std::erase_if(groups,
                  [](const Siblings& group) { return group.size() < 2; });
    for (const Siblings& group : groups) Merge(rewriter, group);
    return !groups.empty();
  });
}

WICK_REGISTER_GRAPH_PASS("merge_linears", MergeLinears,
                         "Runs linear layers with the same input as one.");

}  // namespace wick
