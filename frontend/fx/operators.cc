#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "frontend/fx/builder.h"
#include "frontend/fx/quantizers.h"
#include "frontend/fx/sharing.h"
#include "frontend/fx/stages.h"
#include "ir/diagnostic.h"
#include "ir/facts.h"
#include "ir/operators.h"
#include "ir/quantizer.h"

namespace wick::fx {
namespace {

using ir::DType;
using ir::Node;
using ir::Operand;
using ir::Type;
using ir::Value;
using enum ir::Primitive;

// What stands for a node's result, unless the node stays.
using Replacement = std::optional<Operand>;

Value* Activate(const Builder& builder, Value* x, const std::string& name) {
  if (name == "none") return x;
  if (name == "relu6") return builder.Same("hardtanh.default", {x, 0.0, 6.0});
  if (name == "gelu_tanh") return builder.Same("gelu.default", {x, "tanh"});
  return builder.Same(name + ".default", {x});
}

Operand ExpandTunedKernel(const Builder& builder, const Node& node) {
  auto argument = [&](std::string_view name) {
    return ir::ArgumentOf(node, name);
  };
  const Type& type = node.result()->type();
  Builder::Operands operands = {argument("input"), argument("weight"),
                                argument("bias")};
  const bool is_linear = node.IsOperator(ir::kTunedLinear);
  const Type stored = operands[1].value()->type();
  if (is_linear && stored.dtype() != type.dtype()) {
    Value* wide =
        builder.Op("to.dtype", {operands[1], type.dtype()},
                   Type::Tensor(type.dtype(), stored.sizes(), stored.device()));
    if (Value* scales = argument("scales").value()) {
      wide = builder.Same(
          "mul.Tensor",
          {wide, builder.Reshaped("unsqueeze.default", {scales, 1}, 1)});
    }
    operands[1] = wide;
  }
  if (!is_linear) {
    const Operand::List no_padding(type.rank() - 2, 0);
    operands.insert(operands.end(), {argument("stride"), argument("padding"),
                                     argument("dilation"), false, no_padding,
                                     argument("groups")});
  }
  const Operand residual = argument("residual");
  const int rank = operands[0].value()->type().rank();
  Value* x = builder.Op(
      is_linear ? "linear.default" : "convolution.default", operands,
      residual.is_none() ? type
                         : TensorOfRank(type.dtype(), rank, type.device()));
  if (!residual.is_none()) x = builder.Op("add.Tensor", {x, residual}, type);
  return Activate(builder, x, *argument("activation").As<std::string>());
}

Operand ExpandEqual(const Builder& builder, Value* a, Value* b) {
  if (a->type().rank() != b->type().rank()) return false;
  Operand sizes_agree = true;
  const Type first = a->type(), second = b->type();
  for (int d = 0; d < first.rank(); ++d) {
    if (first.sizes()[d].SameAs(second.sizes()[d])) continue;
    const Operand m = builder.Size(a, d), n = builder.Size(b, d);
    const Operand same = builder.Compute(kEq, m, n);
    sizes_agree =
        sizes_agree == true ? same : builder.Compute(kAnd, sizes_agree, same);
    const Operand common = builder.Compute(kMin, m, n);
    a = builder.Reshaped("narrow.default", {a, d, 0, common});
    b = builder.Reshaped("narrow.default", {b, d, 0, common});
  }
  Value* numbers_agree =
      builder.Item(builder.All(builder.Mask("eq.Tensor", {a, b})));
  if (sizes_agree == true) return numbers_agree;
  return builder.Compute(kAnd, sizes_agree, numbers_agree);
}

// The model may have acted on the rank, which here depends on sizes.
Replacement ExpandSqueeze(Node& node) {
  const Type& input = node.operand(0).value()->type();
  const Type& result = node.result()->type();
  const Builder builder(node);
  const Operand dims = node.operands().size() > 1 ? node.operand(1) : Operand();
  const std::vector<int64_t> named =
      dims.As<int64_t>() ? std::vector{*dims.As<int64_t>()}
                         : dims.AsInts().value_or(std::vector<int64_t>());
  if (!dims.is_constant()) return std::nullopt;
  Operand dropped = 0;
  std::vector<int> ones, open;  // Dimensions of size 1, and those that may be.
  for (int d = 0; d < input.rank(); ++d) {
    const bool is_named = std::ranges::count(named, d) > 0 ||
                          std::ranges::count(named, d - input.rank()) > 0;
    if (!dims.is_none() && !is_named) continue;
    const Operand size = builder.Size(node.operand(0).value(), d);
    if (size == 1) ones.push_back(d);
    if (!size.is_constant()) open.push_back(d);
    // One if the size is one, and else zero.
    dropped = builder.Compute(
        kAdd, dropped,
        builder.Compute(
            kMax, 0,
            builder.Compute(kMin, size, builder.Compute(kSub, 2, size))));
  }
  builder.Assert(
      builder.Compute(kEq, dropped, input.rank() - result.rank()),
      ir::Diagnostic(
          "this call gives a result of another rank than the example did",
          node.origin, absl::StrCat("squeeze gave rank ", result.rank()),
          "capture the model again with an example like this call"));
  // Where the rank tells which dimensions go, tracing need not guess it.
  const size_t count = input.rank() - result.rank();
  if (open.empty() || ir::BaseNameOf(node) != "aten.squeeze")
    return std::nullopt;
  if (count == ones.size() + open.size()) {
    ones.insert(ones.end(), open.begin(), open.end());
  } else if (count != ones.size()) {
    return std::nullopt;
  }
  std::ranges::sort(ones, std::greater());
  Value* x = node.operand(0).value();
  for (int dim : ones) x = builder.Reshaped("select.int", {x, dim, 0}, -1);
  return builder.Op("alias.default", {x}, result);
}

// A write through `x[i]` can be lowered only if the sign of `i` is known.
void MakeIndexPositive(Node& select) {
  const auto* dim = select.operand(1).As<int64_t>();
  const Operand index = select.operand(2);
  if (dim == nullptr || index.is_constant()) return;
  const Builder builder(select);
  Value* x = select.operand(0).value();
  const Operand size = builder.Size(
      x, static_cast<int>(*dim < 0 ? *dim + x->type().rank() : *dim));
  const Operand is_below = builder.Compute(kLt, index, size);
  const Operand from_end = builder.Compute(kAdd, index, size);
  builder.Require(
      builder.Compute(kAnd, is_below, builder.Compute(kGe, from_end, 0)),
      "an index is out of range");
  select.set_operand(
      2, builder.Compute(kMax, builder.Compute(kMod, index, size), 0));
}

Replacement RewriteOperator(Node& node) {
  Builder builder(node);
  builder.mode = node.mode;
  if (node.IsOperator(ir::kTunedLinear) ||
      node.IsOperator(ir::kTunedConvolution)) {
    return ExpandTunedKernel(builder, node);
  }
  if (node.IsOperator(ir::kFakeQuantize)) return ExpandQuantizer(builder, node);
  // PyTorch can trace no bool that an operator other than `item` computes.
  if (node.IsOperator("aten.equal.default")) {
    return ExpandEqual(builder, node.operand(0).value(),
                       node.operand(1).value());
  }
  if (node.IsOperator("aten.is_nonzero.default"))
    return builder.Item(builder.Mask("ne.Scalar", {node.operand(0), 0}));
  if (node.IsOperator("aten.allclose.default")) {
    const Type &a = node.operand(0).value()->type(),
               &b = node.operand(1).value()->type();
    return builder.Item(builder.All(builder.Op(
        "isclose.default", node.operands(),
        TensorOfRank(DType::kBool, std::max(a.rank(), b.rank()), a.device()))));
  }
  const std::string_view name = ir::BaseNameOf(node);
  if (name == "aten.squeeze" || name == "aten.squeeze_")
    return ExpandSqueeze(node);
  return std::nullopt;
}

bool Is(const Operand& number, Type::Kind kind) {
  return ir::TypeOf(number)->kind() == kind;
}

// PyTorch's symbolic bools do no arithmetic, and its numbers no logic.
void ConvertOperands(const Builder& builder, Node& node) {
  const bool takes_bools = *node.primitive() >= kAnd;
  for (size_t i = 0; i < node.operands().size(); ++i) {
    const Operand number = node.operand(i);
    if (Is(number, Type::Kind::kBool) == takes_bools) continue;
    node.set_operand(i, takes_bools ? builder.Compute(kNe, number, 0)
                        : number.is_constant()
                            ? Operand(number == true ? 1 : 0)
                            : builder.Item(builder.Box(number, DType::kI64)));
  }
}

Operand ThroughTensor(const Builder& builder, const Node& node) {
  Value* x = builder.Box(node.operand(0), DType::kF64);
  Value* y = builder.Same(node.name() + ".default", {x});
  if (ir::IsMathFunction(*node.primitive())) {
    // Python raises where a new infinity or NaN would come out.
    Value* is_kept = builder.Same("logical_or.default",
                                  {builder.Mask("eq.Tensor", {x, y}),
                                   builder.Mask("isnan.default", {x})});
    builder.Require(
        builder.Same("logical_or.default",
                     {builder.Mask("isfinite.default", {y}), is_kept}),
        absl::StrCat("math.", node.name(), " has no finite value here"));
  }
  Value* result = builder.Item(y);
  if (node.result()->type().kind() == Type::Kind::kFloat) return result;
  return builder.Compute(kTrunc, result);
}

Replacement RewriteArithmetic(Node& node, const ir::Facts& facts) {
  const Builder builder(node);
  ConvertOperands(builder, node);
  const ir::Primitive primitive = *node.primitive();
  Operand a = node.operands().front(), b = node.operands().back();
  if (a.is_constant() && b.is_constant()) {
    if (auto result = ir::Evaluate(primitive, a, b); result.ok())
      return *result;
  }
  const bool is_int = Is(a, Type::Kind::kInt);
  const bool rounds = primitive >= kTrunc && primitive <= kRound;
  if (rounds && is_int) return a;
  if (primitive == kAbs && is_int)
    return builder.Compute(kMax, a, builder.Compute(kNeg, a));
  // An exported program cannot be saved with these on numbers.
  if (ir::IsMathFunction(primitive) || primitive == kAbs ||
      (rounds && primitive != kTrunc)) {
    return ThroughTensor(builder, node);
  }
  // Other runtimes round a quotient towards zero, so it is made exact.
  if (primitive == kFloorDiv && is_int && Is(b, Type::Kind::kInt) &&
      (facts.RangeOf(ir::IntValueOf(a)).low < 0 ||
       facts.RangeOf(ir::IntValueOf(b)).low < 0)) {
    node.set_operand(0, builder.Compute(kSub, a, builder.Compute(kMod, a, b)));
  }
  return std::nullopt;
}

}  // namespace

void UsePlainOperators(ir::Function& function) {
  ir::Facts facts;
  for (const Value* input : function.body().arguments())
    facts.AssumeSizesOf(input->type());
  std::vector<Node*> written = ir::CollectPreOrder(function.body());
  std::erase_if(written, [sharing = Sharing(function)](const Node* node) {
    return !node->IsOperator("aten.select.int") ||
           !sharing.IsWrittenThrough(node->result());
  });
  for (Node* select : written) MakeIndexPositive(*select);
  for (Node* node : ir::CollectPreOrder(function.body())) {
    Replacement replacement;
    if (node->kind() == ir::NodeKind::kOperator) {
      replacement = RewriteOperator(*node);
    } else if (node->primitive() && ir::IsArithmetic(*node->primitive())) {
      replacement = RewriteArithmetic(*node, facts);
    }
    if (!replacement) continue;
    node->result()->ReplaceAllUsesWith(*replacement);
    node->Erase();
  }
}

}  // namespace wick::fx
