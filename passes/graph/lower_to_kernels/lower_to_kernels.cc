#include "passes/graph/lower_to_kernels/lower_to_kernels.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "ir/operators.h"
#include "ir/rewriter.h"
#include "ir/user_metadata.h"
#include "passes/manager/registry.h"

namespace wick {
namespace {

using ir::ArgumentOf;
using ir::Node;
using ir::Operand;
using ir::Rewriter;
using ir::Value;

constexpr std::string_view kConvolutions[] = {"aten.conv1d", "aten.conv2d",
                                              "aten.conv3d"};
constexpr std::string_view kPlainActivations[] = {
    "relu", "relu6", "silu", "sigmoid", "tanh", "hardswish", "hardsigmoid"};

bool IsCpuFloat(const Value* value) {
  return value && value->type().is_tensor() &&
         value->type().dtype() == ir::DType::kF32 &&
         value->type().device() == "cpu";
}

bool IsConvolution(const Node& node) {
  return std::ranges::count(kConvolutions, ir::BaseNameOf(node)) > 0;
}

bool HasKernelOperands(const Rewriter& rewriter, const Node& node) {
  const Operand &weight = ArgumentOf(node, "weight"),
                &bias = ArgumentOf(node, "bias");
  return node.results().size() == 1 && !node.mode.autocast &&
         IsCpuFloat(ArgumentOf(node, "input").value()) &&
         IsCpuFloat(weight.value()) && rewriter.WeightOf(weight) &&
         (bias.is_none() || rewriter.WeightOf(bias));
}

// Stride, padding, dilation and groups, with one entry for each spatial
// dimension.
std::optional<Operand::List> GeometryOf(const Node& node) {
  const auto filters = node.operand(1).value()->type().StaticSizes();
  if (!filters || filters->size() < 3 ||
      node.result()->type().rank() != filters->size()) {
    return std::nullopt;
  }
  auto spread = [&](const Operand& operand) {
    std::vector<int64_t> numbers =
        operand.AsInts().value_or(std::vector<int64_t>());
    if (numbers.size() == 1) numbers.resize(filters->size() - 2, numbers[0]);
    return Operand::List(numbers.begin(), numbers.end());
  };
  const Operand::List stride = spread(ArgumentOf(node, "stride"));
  const Operand::List dilation = spread(ArgumentOf(node, "dilation"));
  const Operand& named = ArgumentOf(node, "padding");
  Operand::List padding = spread(named == "valid" ? Operand::List{0} : named);
  for (size_t d = 0;
       named == "same" && d < dilation.size() && d + 2 < filters->size(); ++d) {
    const int64_t total = *dilation[d].As<int64_t>() * ((*filters)[d + 2] - 1);
    if (total % 2 == 0) padding.emplace_back(total / 2);
  }
  const size_t rank = filters->size() - 2;
  if (stride.size() != rank || padding.size() != rank ||
      dilation.size() != rank || !ArgumentOf(node, "groups").As<int64_t>()) {
    return std::nullopt;
  }
  return Operand::List{stride, padding, dilation, ArgumentOf(node, "groups")};
}

// The one node that reads the result of `node`, if a kernel could take it over.
Node* NextStep(const Node& node) {
  Node* next = node.result()->only_user();
  const bool fits = next && next->kind() == ir::NodeKind::kOperator &&
                    &next->parent() == &node.parent() &&
                    next->mode == node.mode && next->results().size() == 1 &&
                    IsCpuFloat(next->result());
  return fits ? next : nullptr;
}

// What `sum` adds to `product`, or null if it is no plain sum.
Value* ResidualOf(const Node& sum, const Value* product) {
  const bool in_place = sum.IsOperator("aten.add_.Tensor");
  if ((!in_place && !sum.IsOperator("aten.add.Tensor")) ||
      sum.operands().size() < 2 || ArgumentOf(sum, "alpha").AsReal() != 1.0) {
    return nullptr;
  }
  const bool product_first = sum.operand(0).value() == product;
  Value* residual = sum.operand(product_first ? 1 : 0).value();
  if (!IsCpuFloat(residual)) return nullptr;
  // In place, a sum refuses to broadcast its target, and the kernel would not.
  if (in_place &&
      !(product_first && product->type().SameTensorAs(residual->type()))) {
    return nullptr;
  }
  return residual;
}

std::optional<std::string> ActivationOf(const Node& node) {
  std::string_view name = ir::BaseNameOf(node);
  if (!node.name().ends_with(".default") ||
      !absl::ConsumePrefix(&name, "aten."))
    return {};
  absl::ConsumeSuffix(&name, "_");
  if (std::ranges::count(kPlainActivations, name) > 0) return std::string(name);
  if (name == "gelu" && ArgumentOf(node, "approximate") == "none")
    return "gelu";
  if (name == "gelu" && ArgumentOf(node, "approximate") == "tanh")
    return "gelu_tanh";
  if (name == "hardtanh" && ArgumentOf(node, "min_val").AsReal() == 0.0 &&
      ArgumentOf(node, "max_val").AsReal() == 6.0) {
    return "relu6";
  }
  return std::nullopt;
}

// The nodes that one kernel replaces. It takes the place of the last.
struct Chain {
  std::vector<Node*> nodes;
  Operand residual;
  std::string activation = "none";
};

void Extend(Rewriter& rewriter, Chain& chain) {
  const Node& product = *chain.nodes.front();
  auto can_wait_for = [&](const Node& next) {
    auto agrees = [&](const Node* node) {
      return ir::CanUniteUserMetadata(node->metadata, next.metadata);
    };
    return std::ranges::all_of(chain.nodes, agrees) &&
           !rewriter.aliases().IsWrittenBetween(product.operand(0).value(),
                                                product, next) &&
           (!chain.residual.value() ||
            !rewriter.aliases().IsWrittenBetween(chain.residual.value(),
                                                 *chain.nodes[1], next));
  };
  Node* next = NextStep(product);
  Value* residual = next ? ResidualOf(*next, product.result()) : nullptr;
  if (residual && can_wait_for(*next) &&
      rewriter.CanChangeStrides(next->result())) {
    chain.residual = residual;
    chain.nodes.push_back(next);
    next = NextStep(*next);
  }
  if (next && ActivationOf(*next) && can_wait_for(*next)) {
    chain.activation = *ActivationOf(*next);
    chain.nodes.push_back(next);
  }
}

bool Lower(Rewriter& rewriter, Node& product, bool fuse) {
  if (!HasKernelOperands(rewriter, product)) return false;
  const bool is_convolution = IsConvolution(product);
  Operand::List operands = {product.operand(0), product.operand(1),
                            ArgumentOf(product, "bias")};
  if (is_convolution) {
    const std::optional<Operand::List> geometry = GeometryOf(product);
    if (!geometry || !rewriter.CanChangeStrides(product.result())) return false;
    operands.insert(operands.end(), geometry->begin(), geometry->end());
  }
  Chain chain{{&product}, {}};
  if (fuse) Extend(rewriter, chain);
  operands.insert(operands.end(), {chain.residual, chain.activation});

  Node& last = *chain.nodes.back();
  Value* result = rewriter.Emit(
      last, is_convolution ? ir::kTunedConvolution : ir::kTunedLinear,
      std::move(operands), last.result()->type());
  result->node()->origin = product.origin;
  if (is_convolution || chain.residual.value()) rewriter.ChangeStrides(result);
  rewriter.Replace(last.result(), result);
  for (; !chain.nodes.empty(); chain.nodes.pop_back()) {
    result->node()->metadata.merge(chain.nodes.back()->metadata);
    chain.nodes.back()->Erase();
  }
  rewriter.program().frozen = true;
  return true;
}

}  // namespace

absl::StatusOr<bool> LowerToKernels(ir::Program& program,
                                    const LowerToKernelsOptions& options) {
  return ir::RewriteFunctions(program, [&](Rewriter& rewriter) {
    std::vector<Node*> products =
        ir::CollectPreOrder(rewriter.function().body());
    std::erase_if(products, [&](const Node* node) {
      return !(options.convolutions() && IsConvolution(*node)) &&
             !(options.linears() && node->IsOperator("aten.linear.default"));
    });
    bool changed = false;
    for (Node* product : products)
      changed |= Lower(rewriter, *product, options.fuse());
    return changed;
  });
}

WICK_REGISTER_GRAPH_PASS(
    "lower_to_kernels", LowerToKernels,
    "Runs convolutions and linear layers on the tuned kernels.");

}  // namespace wick
