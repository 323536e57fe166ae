#include "passes/gptq/gptq.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "ATen/ops/arange.h"
#include "ATen/ops/linalg_cholesky_ex.h"
#include "ATen/ops/where.h"
#include "ATen/ops/zeros_like.h"
#include "absl/strings/str_cat.h"
#include "c10/core/GradMode.h"
#include "ir/support/status_macros.h"

namespace wick {
namespace {

// Columns in a block meet the errors of earlier blocks in one matrix product.
constexpr int64_t kBlockSize = 64;
constexpr int kDampingAttempts = 4;

struct Grid {
  // Rounds in place. `step` and `zero` must broadcast to `values`.
  void Snap(const at::Tensor& values, const at::Tensor& step,
            const at::Tensor& zero) const {
    values.div_(step).round_().add_(zero).clamp_(low, high).sub_(zero).mul_(
        step);
  }

  RoundedWeight With(const at::Tensor& rounded, at::ScalarType dtype) const {
    return {rounded.to(dtype).contiguous(), scale.to(dtype),
            zero_point.to(at::kChar)};
  }

  int64_t low = 0;
  int64_t high = 0;
  int64_t group_size = 0;
  at::Tensor scale;  // Both are [out, groups], in float32.
  at::Tensor zero_point;
};

absl::StatusOr<Grid> FitGrid(const at::Tensor& weight,
                             const IntegerGrid& options) {
  if (options.bits < 2 || options.bits > 8) {
    return absl::InvalidArgumentError(
        absl::StrCat("bits must be from 2 to 8, not ", options.bits));
  }
  if (weight.dim() != 2 || weight.numel() == 0 || !weight.is_floating_point())
    return absl::InvalidArgumentError("it is no matrix of floating numbers");
  const int64_t inputs = weight.size(1);
  const int64_t half = int64_t{1} << (options.bits - 1);
  Grid grid{-half, half - 1,
            options.group_size == 0 ? inputs : options.group_size};
  if (grid.group_size < 0 || inputs % grid.group_size != 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "its ", inputs, " inputs do not fall into groups of ", grid.group_size,
        "; choose a group size that divides them"));
  }
  const at::Tensor groups = weight.unflatten(1, {-1, grid.group_size});
  const at::Tensor least = groups.amin(2).to(at::kFloat).clamp_max(0);
  const at::Tensor most = groups.amax(2).to(at::kFloat).clamp_min(0);
  const at::Tensor span =
      options.symmetric ? most.maximum(least.neg()).mul(2) : most.sub(least);
  if (!span.isfinite().all().item<bool>())
    return absl::InvalidArgumentError("it holds NaN or infinity");
  // A checkpoint holds scales in the weight's dtype, so they are rounded first.
  const at::Tensor scale =
      span.div(grid.high - grid.low).to(weight.scalar_type()).to(at::kFloat);
  grid.scale = at::where(scale.gt(0), scale, 1.0);
  grid.zero_point = options.symmetric ? at::zeros_like(scale)
                                      : least.neg()
                                            .div(grid.scale)
                                            .round()
                                            .add(grid.low)
                                            .clamp(grid.low, grid.high);
  return grid;
}

// L of H = L D Lᵀ, with a unit diagonal. Column i says how much of each later
// column's error column i takes over. This equals GPTQ's updates through the
// inverse of H (Chee et al., 2023), and needs no inverse.
absl::StatusOr<at::Tensor> FeedbackOf(const at::Tensor& hessian,
                                      double damping) {
  const at::Tensor diagonal = hessian.diagonal();
  // With no input at all, this leads to plain rounding.
  const double mean = diagonal.mean().item<double>();
  double extra = mean > 0 ? damping * mean : 1;
  for (int attempt = 0; attempt < kDampingAttempts; ++attempt) {
    diagonal.add_(extra);
    auto [factor, fault] = at::linalg_cholesky_ex(hessian);
    if (fault.item<int>() == 0) return factor.div_(factor.diagonal().clone());
    extra = std::max(10 * extra, 1e-4 * mean);
  }
  return absl::FailedPreconditionError(
      "its inputs are too alike for GPTQ; raise the damping");
}

}  // namespace

absl::StatusOr<RoundedWeight> RoundToNearest(const at::Tensor& weight,
                                             const IntegerGrid& grid) {
  const c10::NoGradGuard no_grad;
  WICK_ASSIGN_OR_RETURN(const Grid fitted, FitGrid(weight, grid));
  const at::Tensor rounded = weight.to(at::kFloat, false, /*copy=*/true);
  fitted.Snap(rounded.unflatten(1, {-1, fitted.group_size}),
              fitted.scale.unsqueeze(2), fitted.zero_point.unsqueeze(2));
  return fitted.With(rounded, weight.scalar_type());
}

absl::StatusOr<RoundedWeight> Gptq(const at::Tensor& weight, at::Tensor hessian,
                                   const IntegerGrid& grid,
                                   const GptqOptions& options) {
  const c10::NoGradGuard no_grad;
  WICK_ASSIGN_OR_RETURN(const Grid fitted, FitGrid(weight, grid));
  const int64_t count = weight.size(1);
  if (hessian.sizes() != at::IntArrayRef{count, count})
    return absl::InvalidArgumentError("the Hessian does not suit the weight");
  if (!hessian.diagonal().isfinite().all().item<bool>())
    return absl::InvalidArgumentError("its inputs hold NaN or infinity");

  // Columns are rounded from the end of this order to its start.
  const at::Tensor order =
      (options.largest_first
           ? hessian.diagonal().argsort(/*stable=*/true, 0, /*descending=*/true)
           : at::arange(count, weight.options().dtype(at::kLong)))
          .flip(0);
  hessian = hessian.index({order.unsqueeze(1), order});
  WICK_ASSIGN_OR_RETURN(
      const at::Tensor feedback,
      FeedbackOf(std::exchange(hessian, {}), options.damping));

  // Columns are rows here, so that each lies in one stretch of memory.
  const at::Tensor rounded = weight.t().index_select(0, order).to(at::kFloat);
  const at::Tensor errors = rounded.clone();
  const at::Tensor is_pruned = rounded.eq(0);
  const at::Tensor steps = fitted.scale.t().contiguous();
  const at::Tensor zeros = fitted.zero_point.t().contiguous();
  const at::Tensor groups = order.floor_divide(fitted.group_size).cpu();
  for (int64_t end = count; end > 0; end -= kBlockSize) {
    const int64_t start = std::max<int64_t>(end - kBlockSize, 0);
    const at::Tensor block = feedback.slice(1, start, end).t();
    rounded.slice(0, start, end)
        .addmm_(block.slice(1, end), errors.slice(0, end));
    for (int64_t i = end - 1; i >= start; --i) {
      const at::Tensor column = rounded[i];
      column.addmv_(errors.slice(0, i + 1, end).t(),
                    block[i - start].slice(0, i + 1, end));
      const int64_t group = groups.const_data_ptr<int64_t>()[i];
      fitted.Snap(column, steps[group], zeros[group]);
      column.masked_fill_(is_pruned[i], 0);
      errors[i].sub_(column);
    }
  }
  errors.index_copy_(0, order, rounded);
  return fitted.With(errors.t(), weight.scalar_type());
}

}  // namespace wick
