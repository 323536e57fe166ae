#include <algorithm>
#include <limits>

#include "runtime/plan/rule.h"
#include "runtime/plan/threads.h"

namespace wick::plan {
namespace {

using simd::Function;
using enum Function;

// A row is one thread's work, and fusion keeps whole ones in the cache.
constexpr int64_t kLongestRow = int64_t{1} << 16;

// A tensor with the reduced dimensions merged into its last one.
struct Reduction {
  View rows;
  Dims result_sizes;
};

std::optional<Reduction> ReductionOf(const View* self, const Symbol& given,
                                     bool keeps_dims) {
  if (self == nullptr || given.is_none()) return std::nullopt;
  Dims dims = given.dims();
  for (int64_t& dim : dims) dim = self->Wrap(dim).value_or(-1);
  std::ranges::sort(dims);
  if (dims.empty() || dims[0] < 0 ||
      std::ranges::adjacent_find(dims) != dims.end()) {
    return std::nullopt;
  }
  Dims order, sizes, result_sizes;
  int64_t length = 1;
  for (int64_t d = 0; d < self->rank(); ++d) {
    const bool is_reduced = std::ranges::count(dims, d) > 0;
    if (keeps_dims || !is_reduced) {
      result_sizes.push_back(is_reduced ? 1 : self->sizes[d]);
    }
    if (is_reduced) {
      length *= self->sizes[d];
    } else {
      order.push_back(d);
      sizes.push_back(self->sizes[d]);
    }
  }
  order.insert(order.end(), dims.begin(), dims.end());
  sizes.push_back(length);
  std::optional<View> rows = Viewed(Permuted(*self, order), sizes);
  if (!rows || length > kLongestRow) return std::nullopt;
  return Reduction{*std::move(rows), std::move(result_sizes)};
}

bool HasDenseRows(const View& rows) {
  return rows.sizes.back() == 1 || rows.strides.back() == 1;
}

View MeanOfRows(Builder& builder, const View& rows) {
  return builder.Map(kDiv, {builder.Reduce(kRowSum, rows),
                            static_cast<double>(rows.sizes.back())});
}

// The second round takes out the first mean's rounding error. Without it, a
// norm would blow that error up in a row of equal numbers.
View Centred(Builder& builder, const View& rows) {
  const View rough = builder.Map(kSub, {rows, MeanOfRows(builder, rows)});
  return builder.Map(kSub, {rough, MeanOfRows(builder, rough)});
}

// For rows that lie side by side, as the channels of a channels-last image do.
std::optional<View> SumAcross(Builder& builder, const View& rows,
                              bool is_mean) {
  if (rows.rank() < 2) return std::nullopt;
  const int64_t length = rows.sizes.back(), width = rows.sizes[rows.rank() - 2];
  const std::optional<View> sheets =
      Viewed(rows, {rows.count() / length / width, width, length});
  if (!sheets || sheets->strides[1] != 1) return std::nullopt;
  View result = builder.New({sheets->sizes[0], width});
  const float scale = is_mean ? 1.0F / length : 1.0F;
  auto run = [from = *sheets, to = result.address, width, length,
              scale](const Memory& memory) {
    constexpr int64_t kWidth = 64;
    const int64_t parts = DivideUp(width, kWidth);
    ForEachTask(
        memory.threads, from.sizes[0] * parts, from.count() / 4.0,
        [&](int64_t task, int /*thread*/) {
          const int64_t sheet = task / parts, first = task % parts * kWidth;
          simd::SumColumns(
              memory.floats(from.address) + sheet * from.strides[0] + first,
              length, from.strides[2], std::min(kWidth, width - first), scale,
              memory.floats(to) + sheet * width + first);
        });
  };
  builder.Add({run, {rows.address.buffer, result.address.buffer}});
  return result;
}

View WithSizes(Builder& builder, View dense, const Dims& sizes) {
  dense.sizes = sizes;
  dense.strides = ContiguousStrides(sizes);
  return builder.Alias(std::move(dense));
}

Symbol Total(Builder& builder, const std::optional<Reduction>& reduction,
             bool is_mean) {
  if (!reduction) return {};
  const View& rows = reduction->rows;
  const std::optional<View> totals = !HasDenseRows(rows)
                                         ? SumAcross(builder, rows, is_mean)
                                     : is_mean ? MeanOfRows(builder, rows)
                                               : builder.Reduce(kRowSum, rows);
  return totals ? WithSizes(builder, *totals, reduction->result_sizes)
                : Symbol();
}

template <bool kIsMean>
Symbol Sum(Builder& builder, Arguments arguments) {
  return Total(
      builder,
      ReductionOf(arguments[0].floats(), arguments[1], arguments[2].flag()),
      kIsMean);
}

Symbol Largest(Builder& builder, Arguments arguments) {
  const auto reduction =
      ReductionOf(arguments[0].floats(), arguments[1], arguments[2].flag());
  if (!reduction || !HasDenseRows(reduction->rows)) return {};
  return WithSizes(builder, builder.Reduce(kRowMax, reduction->rows),
                   reduction->result_sizes);
}

Symbol AveragePool(Builder& builder, Arguments arguments) {
  const View* self = arguments[0].floats();
  if (!self || self->rank() != 4 || arguments[1].dims() != Dims{1, 1})
    return {};
  const Symbol plane = Symbol::List{ir::Operand(2), ir::Operand(3)};
  const Symbol means = Total(builder, ReductionOf(self, plane, true), true);
  if (!means) return {};
  View result = *means.tensor();
  result.strides = *StridesIn(SuggestedFormat(*self), result);
  return result;
}

Symbol Variance(Builder& builder, Arguments arguments) {
  const auto reduction =
      ReductionOf(arguments[0].floats(), arguments[1], arguments[3].flag());
  if (!reduction || !HasDenseRows(reduction->rows)) return {};
  const View& rows = reduction->rows;
  const auto* is_unbiased = arguments[2].Constant<bool>();
  const double freedom =
      rows.sizes.back() -
      (is_unbiased ? *is_unbiased : arguments[2].real().value_or(1));
  if (!(freedom > 0)) return {};
  // Measured from their largest, equal numbers have no sum to overflow.
  const View centred = Centred(
      builder, builder.Map(kSub, {rows, builder.Reduce(kRowMax, rows)}));
  // Dividing first keeps a sum of large squares finite.
  const View shares =
      builder.Map(kMul, {builder.Map(kMul, {centred, 1 / freedom}), centred});
  return WithSizes(builder, builder.Reduce(kRowSum, shares),
                   reduction->result_sizes);
}

template <bool kIsLog>
Symbol Softmax(Builder& builder, Arguments arguments) {
  const View* self = arguments[0].floats();
  // The last argument is a dtype, or whether to widen halves.
  if (!self || self->Wrap(arguments[1].integer()) != self->rank() - 1 ||
      self->sizes.back() > kLongestRow || arguments[2].flag()) {
    return {};
  }
  const View shifted =
      builder.Map(kSub, {*self, builder.Reduce(kRowMax, *self)});
  const View powers = builder.Map(kExp, {shifted});
  const View totals = builder.Reduce(kRowSum, powers);
  View result = builder.New(self->sizes);
  if (kIsLog) {
    builder.Compute(kSub, result, {shifted, builder.Map(kLog, {totals})});
  } else {
    builder.Compute(kMul, result, {powers, builder.Map(kDiv, {1.0, totals})});
  }
  return result;
}

// `affine` is the weight, and perhaps the bias.
Symbol Normalized(Builder& builder, const View& self, const Dims& shape,
                  Arguments affine, bool is_centred, double epsilon) {
  if (shape.size() != 1 || self.rank() < 1 || self.sizes.back() != shape[0] ||
      shape[0] > kLongestRow) {
    return {};
  }
  for (const Symbol& part : affine) {
    if (part.floats() ? part.floats()->sizes != shape : !part.is_none())
      return {};
  }
  const View rows = builder.WithStrides(self, ContiguousStrides(self.sizes));
  const View centred = is_centred ? Centred(builder, rows) : rows;
  const View variance =
      MeanOfRows(builder, builder.Map(kMul, {centred, centred}));
  View result = builder.Map(
      kMul,
      {centred, builder.Map(kRsqrt, {builder.Map(kAdd, {variance, epsilon})})});
  for (size_t i = 0; i < affine.size(); ++i) {
    if (affine[i].is_none()) continue;
    result = builder.Map(i == 0 ? kMul : kAdd, {result, *affine[i].floats()});
  }
  return is_centred ? WithSizes(builder, result, result.sizes) : result;
}

Symbol LayerNorm(Builder& builder, Arguments arguments) {
  const View* self = arguments[0].floats();
  if (self == nullptr) return {};
  return Normalized(builder, *self, arguments[1].dims(),
                    arguments.subspan(2, 2),
                    /*is_centred=*/true, *arguments[4].real());
}

Symbol RmsNorm(Builder& builder, Arguments arguments) {
  const View* self = arguments[0].floats();
  if (self == nullptr || !self->IsContiguous()) return {};
  return Normalized(
      builder, *self, arguments[1].dims(), arguments.subspan(2, 1),
      /*is_centred=*/false,
      arguments[3].real().value_or(std::numeric_limits<float>::epsilon()));
}

constexpr Rule kRules[] = {
    {"aten._log_softmax.default", Softmax<true>},
    {"aten._softmax.default", Softmax<false>},
    {"aten.adaptive_avg_pool2d.default", AveragePool},
    {"aten.amax.default", Largest},
    {"aten.layer_norm.default", LayerNorm},
    {"aten.log_softmax.int", Softmax<true>},
    {"aten.mean.dim", Sum<true>},
    {"aten.rms_norm.default", RmsNorm},
    {"aten.softmax.int", Softmax<false>},
    {"aten.sum.dim_IntList", Sum<false>},
    {"aten.var.correction", Variance},
    {"aten.var.dim", Variance},
};

}  // namespace

std::span<const Rule> ReductionRules() { return kRules; }

}  // namespace wick::plan
