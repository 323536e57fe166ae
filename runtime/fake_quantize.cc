// The operator that simulates a number format.

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ATen/core/Tensor.h"
#include "ATen/ops/constant_pad_nd.h"
#include "ir/quantizer.h"
#include "ir/tensors.h"
#include "torch/library.h"

namespace wick::runtime {
namespace {

class Blocks {
 public:
  Blocks(const ir::Quantizer& quantizer, const at::Tensor& x)
      : dims_(quantizer.dims), order_(quantizer.BlockOrder(x.dim())) {
    sizes_.reserve(order_.size());
    for (const int64_t d : order_) sizes_.push_back(x.sym_size(d));
    for (const int64_t d : dims_) length_ *= x.sym_size(d);
    if (!dims_.empty() && !(length_.maybe_as_int() &&
                            *length_.maybe_as_int() <= quantizer.group_size)) {
      group_ = quantizer.group_size;
    }
  }

  at::Tensor Peak(const at::Tensor& x) const {
    if (dims_.empty()) return x;
    if (group_ == 0) return x.amax(dims_, /*keepdim=*/true);
    const at::Tensor rows =
        x.permute(order_).flatten(-static_cast<int64_t>(dims_.size()));
    return at::constant_pad_nd(rows, {0, group_ - 1})
        .unfold(-1, group_, group_)
        .amax(-1);
  }

  at::Tensor Spread(const at::Tensor& x) const {
    if (group_ == 0) return x;
    std::vector<int64_t> back(order_.size());
    for (size_t d = 0; d < back.size(); ++d) back[order_[d]] = d;
    return x.repeat_interleave(group_, -1)
        .narrow_symint(-1, 0, length_)
        .reshape_symint(sizes_)
        .permute(back);
  }

 private:
  std::vector<int64_t> dims_;
  std::vector<int64_t> order_;
  std::vector<c10::SymInt> sizes_;  // In that order.
  c10::SymInt length_ = 1;          // Of a block before it is cut.
  int64_t group_ = 0;
};

at::Tensor FakeQuantize(const at::Tensor& x, double low, double high,
                        std::string scaling, double scale, at::IntArrayRef dims,
                        int64_t group_size,
                        std::optional<int64_t> mantissa_bits,
                        int64_t min_exponent) {
  const ir::Quantizer quantizer = {
      low,        high,       std::move(scaling), scale,
      dims.vec(), group_size, mantissa_bits,      min_exponent};
  const absl::Status verdict = quantizer.Check(x.dim());
  TORCH_CHECK(verdict.ok(), verdict.message());
  const std::optional<double> largest =
      ir::LargestOf(ir::ToDType(x.scalar_type()).value_or(ir::DType::kBool));
  TORCH_CHECK(largest, "a ", x.scalar_type(), " tensor cannot be quantized");

  // The copy gives the result the strides and the gradient of `x`.
  at::Tensor result = x.clone();
  if (x.sym_numel().maybe_as_int() == 0) return result;
  const Blocks blocks(quantizer, x);
  const ir::Rounding<at::Tensor, Blocks> round(quantizer, blocks, *largest);
  const bool is_wide = x.scalar_type() == at::kDouble;
  result.detach().copy_(
      round(x.detach().to(is_wide ? at::kDouble : at::kFloat)));
  return result;
}

TORCH_LIBRARY_FRAGMENT(wick, library) {
  library.def(
      "fake_quantize(Tensor self, float low, float high, str scaling, "
      "float scale, int[] dims, int group_size, int? mantissa_bits, "
      "int min_exponent) -> Tensor",
      &FakeQuantize);
}

}  // namespace
}  // namespace wick::runtime
