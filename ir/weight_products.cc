#include "ir/weight_products.h"

#include <string_view>

#include "ir/operators.h"

namespace wick::ir {
namespace {

using Kind = WeightProduct::Kind;

Node* ParamBehind(const Operand& operand) {
  Node* node = operand.value() == nullptr ? nullptr : operand.value()->node();
  if (node == nullptr || node->kind() == NodeKind::kParam) return node;
  const std::string_view name = BaseNameOf(*node);
  const bool passes_it_on = name == "aten.to" || name == "aten.type_as" ||
                            node->metadata.contains(kStandsForWeight);
  return passes_it_on ? ParamBehind(node->operand(0)) : nullptr;
}

std::optional<WeightProduct> FormOf(const Node& node) {
  const std::string_view name = BaseNameOf(node);
  if (name == "aten.linear") return WeightProduct{Kind::kLinear, 0, 1, 2};
  if (name == "aten.matmul" || name == "aten.mm") {
    return WeightProduct{Kind::kTransposedLinear, 0, 1};
  }
  if (name == "aten.addmm" && ArgumentOf(node, "alpha").AsReal() == 1.0 &&
      ArgumentOf(node, "beta").AsReal() == 1.0) {
    return WeightProduct{Kind::kTransposedLinear, 1, 2, 0};
  }
  const bool is_general = name == "aten.convolution";
  if (name.starts_with("aten.conv_transpose") ||
      (is_general && ArgumentOf(node, "transposed") == Operand(true))) {
    return WeightProduct{Kind::kTransposedConvolution, 0, 1, 2};
  }
  if (is_general || name == "aten.conv1d" || name == "aten.conv2d" ||
      name == "aten.conv3d") {
    return WeightProduct{Kind::kConvolution, 0, 1, 2};
  }
  return std::nullopt;
}

}  // namespace

std::optional<WeightProduct> AsWeightProduct(const Node& node) {
  std::optional<WeightProduct> product = FormOf(node);
  if (!product || node.name().ends_with("out")) return std::nullopt;
  product->param = ParamBehind(node.operand(product->weight));
  if (product->param == nullptr) return std::nullopt;
  const bool is_linear = product->kind == Kind::kLinear ||
                         product->kind == Kind::kTransposedLinear;
  if (is_linear && product->param->result()->type().sizes().size() != 2) {
    return std::nullopt;
  }
  if (product->bias && (*product->bias >= node.operands().size() ||
                        node.operand(*product->bias).is_none())) {
    product->bias.reset();
  }
  return product;
}

}  // namespace wick::ir
