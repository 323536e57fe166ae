#include "passes/transform/adapters.h"

#include "ir/operators.h"
#include "passes/transform/parts.h"

namespace wick::transform {
namespace {

// Null unless `node` multiplies by a factor.
ir::Node* FactorOf(const ir::Node* node) {
  if (!PartOf(node) || !node->IsOperator("aten.linear.default") ||
      node->operands().size() != 2) {
    return nullptr;
  }
  ir::Node* maker = MakerOf(node->operand(1));
  if (PartOf(maker) && maker->IsOperator("aten.to.device"))
    maker = MakerOf(maker->operand(0));
  return maker && maker->kind() == ir::NodeKind::kParam ? maker : nullptr;
}

}  // namespace

std::optional<Adapter> Adapter::At(ir::Node& sum) {
  if (PartOf(&sum) != Part::kAdapterSum || sum.operands().size() < 2)
    return std::nullopt;
  ir::Node* up = MakerOf(sum.operand(1));
  ir::Node* down = FactorOf(up) ? MakerOf(up->operand(0)) : nullptr;
  const std::optional<double> scale = ArgumentOf(sum, "alpha").AsReal();
  if (!FactorOf(down) || !scale) return std::nullopt;
  ir::Node* before = MakerOf(down->operand(0));
  const bool drops =
      PartOf(before) && before->IsOperator("aten.dropout.default");
  return Adapter{&sum, drops ? before : down, FactorOf(down), FactorOf(up),
                 *scale};
}

std::vector<Adapter> AdaptersOn(const ir::Node& product) {
  std::vector<Adapter> adapters;
  for (ir::Node* user : product.result()->users()) {
    if (const auto adapter = Adapter::At(*user)) adapters.push_back(*adapter);
  }
  return adapters;
}

void ReplaceInput(ir::Node& node, size_t operand, ir::Value* input) {
  for (const Adapter& adapter : AdaptersOn(node))
    adapter.entry->set_operand(0, input);
  node.set_operand(operand, input);
}

}  // namespace wick::transform
