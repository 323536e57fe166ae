#include "frontend/fx/quantizers.h"

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/quantizer.h"

namespace wick::fx {
namespace {

using ir::Operand;
using ir::SizeExpr;
using ir::Value;

// Has at::Tensor's methods, and records them. A second tensor must broadcast to
// the first.
struct Recorded {
  template <typename... Rest>
  Recorded Then(std::string_view op, const Rest&... rest) const {
    return {builder, builder->Same(op, {value, OperandOf(rest)...})};
  }
  static Operand OperandOf(double number) { return number; }
  static Operand OperandOf(const Recorded& tensor) { return tensor.value; }

  Recorded abs() const { return Then("abs.default"); }
  Recorded exp2() const { return Then("exp2.default"); }
  Recorded log2() const { return Then("log2.default"); }
  Recorded neg() const { return Then("neg.default"); }
  Recorded round() const { return Then("round.default"); }
  Recorded sign() const { return Then("sign.default"); }
  Recorded add(const auto& other) const { return Then("add.Tensor", other); }
  Recorded sub(const auto& other) const { return Then("sub.Tensor", other); }
  Recorded mul(const auto& other) const { return Then("mul.Tensor", other); }
  Recorded div(const auto& other) const { return Then("div.Tensor", other); }
  Recorded clamp_min(double low) const {
    return Then("clamp_min.default", low);
  }
  Recorded clamp_max(double high) const {
    return Then("clamp_max.default", high);
  }
  Recorded clamp(double low, double high) const {
    return Then("clamp.default", low, high);
  }
  Recorded nan_to_num(double nan, double above, double below) const {
    return Then("nan_to_num.default", nan, above, below);
  }

  const Builder* builder;
  Value* value;
};

Operand::List ListOf(const std::vector<int64_t>& numbers) {
  return {numbers.begin(), numbers.end()};
}

// Blocks are padded with zeros, so that no step depends on a size.
class Blocks {
 public:
  Blocks(const Builder& builder, const ir::Quantizer& quantizer, Value* x)
      : builder_(builder),
        x_(x),
        order_(quantizer.BlockOrder(x->type().rank())),
        kept_(static_cast<int64_t>(order_.size() - quantizer.dims.size())),
        group_(quantizer.group_size) {
    for (int64_t d = 0; d < x->type().rank(); ++d) {
      moved_.push_back(x->type().sizes()[order_[d]]);
      if (d >= kept_) length_ = length_ * moved_.back();
    }
    if (length_.constant() && *length_.constant() <= group_) group_ = 0;
  }

  Recorded Peak(const Recorded& x) const {
    if (kept_ == x_->type().rank()) return x;
    Value* y = Step("permute.default", {x.value, ListOf(order_)}, moved_);
    y = Step("flatten.using_ints", {y, kept_, -1}, Rows({length_}));
    const int64_t zeros = group_ == 0 ? 1 : group_;
    y = Step("constant_pad_nd.default", {y, ListOf({0, zeros})},
             Rows({length_ + zeros}));
    if (group_ == 0)
      return {&builder_, Step("amax.default", {y, ListOf({-1})}, Rows({}))};
    y = Step("unfold.default", {y, -1, group_, group_},
             Rows({Groups(), group_}));
    return {&builder_,
            Step("amax.default", {y, ListOf({-1})}, Rows({Groups()}))};
  }

  Recorded Spread(const Recorded& x) const {
    const int rank = x_->type().rank();
    if (kept_ == rank) return x;
    Value* y = group_ == 0 ? x.value : Ungrouped(x.value);
    std::vector<SizeExpr> moved = y->type().sizes();
    while (std::cmp_less(moved.size(), rank)) {
      moved.emplace_back(1);
      y = Step("unsqueeze.default", {y, -1}, moved);
    }
    std::vector<int64_t> back(rank);
    std::vector<SizeExpr> sizes(rank);
    for (int d = 0; d < rank; ++d) {
      back[order_[d]] = d;
      sizes[order_[d]] = moved[d];
    }
    return {&builder_, Step("permute.default", {y, ListOf(back)}, sizes)};
  }

 private:
  SizeExpr Groups() const { return FloorDiv(length_, group_) + 1; }

  std::vector<SizeExpr> Rows(const std::vector<SizeExpr>& last) const {
    std::vector<SizeExpr> sizes(moved_.begin(), moved_.begin() + kept_);
    sizes.insert(sizes.end(), last.begin(), last.end());
    return sizes;
  }

  Value* Step(std::string_view op, Builder::Operands operands,
              const std::vector<SizeExpr>& sizes) const {
    ir::Type type = operands[0].value()->type().WithSizes(sizes);
    return builder_.Op(op, std::move(operands), std::move(type));
  }

  Value* Ungrouped(Value* groups) const {
    Operand::List sizes;
    Operand length = 1;
    for (int d = 0; d < x_->type().rank(); ++d) {
      sizes.push_back(builder_.Size(x_, static_cast<int>(order_[d])));
      if (d >= kept_)
        length = builder_.Compute(ir::Primitive::kMul, length, sizes.back());
    }
    Value* y = Step("repeat_interleave.self_int", {groups, group_, -1},
                    Rows({Groups() * group_}));
    y = Step("slice.Tensor", {y, -1, 0, length}, Rows({length_}));
    return Step("reshape.default", {y, sizes}, moved_);
  }

  const Builder& builder_;
  Value* x_;
  std::vector<int64_t> order_;
  int64_t kept_;  // The number of dimensions that tell blocks apart.
  int64_t group_;
  std::vector<SizeExpr> moved_;
  SizeExpr length_ = 1;
};

Value* Cast(const Builder& builder, Value* x, ir::DType dtype) {
  const ir::Type& type = x->type();
  if (type.dtype() == dtype) return x;
  return builder.Op("to.dtype", {x, dtype},
                    ir::Type::Tensor(dtype, type.sizes(), type.device()));
}

}  // namespace

std::optional<Operand> ExpandQuantizer(const Builder& builder,
                                       const ir::Node& node) {
  const absl::StatusOr<ir::Quantizer> quantizer = ir::Quantizer::Of(node);
  if (!quantizer.ok()) return std::nullopt;
  const Recorded x = {&builder, node.operand(0).value()};
  const ir::DType dtype = x.value->type().dtype();
  const Blocks blocks(builder, *quantizer, x.value);
  const ir::Rounding<Recorded, Blocks> round(*quantizer, blocks,
                                             *ir::LargestOf(dtype));
  Value* wide = Cast(builder, x.Then("detach.default").value,
                     dtype == ir::DType::kF64 ? dtype : ir::DType::kF32);
  const Recorded rounded = {
      &builder, Cast(builder, round({&builder, wide}).value, dtype)};
  // Zeros that carry the gradient.
  const Recorded finite = x.nan_to_num(0.0, 0.0, 0.0);
  return rounded.sub(finite.Then("detach.default").sub(finite)).value;
}

}  // namespace wick::fx
