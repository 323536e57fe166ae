#include "passes/graph/fold_batch_norm/fold_batch_norm.h"

#include <algorithm>
#include <utility>

#include "ir/operators.h"
#include "ir/rewriter.h"
#include "ir/user_metadata.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::ArgumentOf;
using ir::Node;
using ir::Operand;
using ir::Value;

constexpr const char* kNotFolded = "wick.not_folded";

// Each takes an input, a weight whose first dimension is the channel, and a
// bias.
constexpr std::string_view kLayers[] = {"aten.conv1d", "aten.conv2d",
                                        "aten.conv3d", "aten.linear"};

// Why `norm` cannot be folded into the node before it, or null if it can.
const char* ObstacleTo(const ir::Rewriter& rewriter, const Node& norm) {
  if (!norm.IsOperator("aten.batch_norm.default") || norm.results().size() != 1)
    return "it has been decomposed";
  if (!ArgumentOf(norm, "running_mean").value() ||
      !ArgumentOf(norm, "running_var").value()) {
    return "it has no running statistics";
  }
  if (ArgumentOf(norm, "training") != false) return "it is in training mode";
  const Value* product = norm.operand(0).value();
  const Node* layer = product ? product->node() : nullptr;
  if (layer == nullptr ||
      std::ranges::count(kLayers, ir::BaseNameOf(*layer)) == 0 ||
      &layer->parent() != &norm.parent() ||
      !ArgumentOf(*layer, "out").is_none()) {
    return "no convolution or linear layer comes just before it";
  }
  if (product->only_user() != &norm)
    return "its layer's result has other users";
  if (!ir::CanUniteUserMetadata(layer->metadata, norm.metadata))
    return "its metadata and its layer's disagree";
  if (layer->mode != norm.mode || norm.mode.autocast)
    return "it runs under autocast, or in another mode than its layer";
  const Value* input = ArgumentOf(*layer, "input").value();
  const Value* weight = ArgumentOf(*layer, "weight").value();
  const ir::DType dtype = product->type().dtype();
  if (dtype != ir::DType::kF32 && dtype != ir::DType::kF64)
    return "in so few bits, rounding the scaled weights would cost accuracy";
  if (!input || !weight || weight->type().rank() != product->type().rank() ||
      weight->type().rank() < 2) {
    return "its channels are not its layer's";
  }
  if (rewriter.aliases().IsWrittenBetween(input, *layer, norm))
    return "its layer's input is written in between";
  const Operand::List weights = {layer->operand(1), ArgumentOf(*layer, "bias"),
                                 norm.operand(1),   norm.operand(2),
                                 norm.operand(3),   norm.operand(4)};
  const bool fits = std::ranges::all_of(weights, [&](const Operand& operand) {
    return operand.is_none() ||
           (operand.value() && operand.value()->type().dtype() == dtype);
  });
  if (!fits) return "its weights and its layer's differ in dtype";
  if (!rewriter.IsFixed(weights) || !ArgumentOf(norm, "eps").AsReal())
    return "its weights or its layer's can change from call to call";
  return nullptr;
}

void Fold(ir::Rewriter& rewriter, Node& norm) {
  Node* layer = norm.operand(0).value()->node();
  const Operand &gain = ArgumentOf(norm, "weight"),
                &shift = ArgumentOf(norm, "bias");
  const Operand &mean = ArgumentOf(norm, "running_mean"),
                &bias = ArgumentOf(*layer, "bias");
  const ir::Type& vector = mean.value()->type();
  auto emit = [&](std::string_view op, std::vector<Operand> operands) {
    return rewriter.Emit(norm, op, std::move(operands), vector);
  };
  Value* scale = emit("aten.rsqrt.default",
                      {emit("aten.add.Tensor", {ArgumentOf(norm, "running_var"),
                                                ArgumentOf(norm, "eps")})});
  if (!gain.is_none()) scale = emit("aten.mul.Tensor", {scale, gain});
  Value* centred = bias.is_none() ? emit("aten.neg.default", {mean})
                                  : emit("aten.sub.Tensor", {bias, mean});
  Value* new_bias = emit("aten.mul.Tensor", {centred, scale});
  if (!shift.is_none()) new_bias = emit("aten.add.Tensor", {new_bias, shift});

  const ir::Type& filters = layer->operand(1).value()->type();
  Operand::List shape(filters.rank(), 1);
  std::vector<ir::SizeExpr> sizes(filters.rank(), 1);
  shape[0] = -1;
  sizes[0] = filters.sizes()[0];
  Value* column = rewriter.Emit(norm, "aten.reshape.default", {scale, shape},
                                filters.WithSizes(std::move(sizes)));
  std::vector<Operand> operands = layer->operands();
  operands.resize(std::max<size_t>(operands.size(), 3));
  operands[1] =
      rewriter.Emit(norm, "aten.mul.Tensor", {operands[1], column}, filters);
  operands[2] = new_bias;
  Value* folded = rewriter.Emit(norm, layer->name(), std::move(operands),
                                norm.result()->type());
  folded->node()->origin = layer->origin;
  folded->node()->metadata.insert(layer->metadata.begin(),
                                  layer->metadata.end());
  rewriter.ReplaceAndErase(norm, folded);
  layer->Erase();
}

}  // namespace

absl::StatusOr<bool> FoldBatchNorm(ir::Program& program,
                                   const FoldBatchNormOptions& options) {
  return ir::RewriteNodes(program, [&](ir::Rewriter& rewriter, Node& node) {
    const std::string_view name = ir::BaseNameOf(node);
    if (name.find("batch_norm") == name.npos) return false;
    const char* obstacle = ObstacleTo(rewriter, node);
    if (obstacle == nullptr) {
      node.metadata.erase(kNotFolded);
      Fold(rewriter, node);
      return true;
    }
    return options.note_skipped() &&
           std::exchange(node.metadata[kNotFolded], obstacle) != obstacle;
  });
}

WICK_REGISTER_GRAPH_PASS("fold_batch_norm", FoldBatchNorm,
                         "Moves batch norms into the layers before them.");

}  // namespace wick
