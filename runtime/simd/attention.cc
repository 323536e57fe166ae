#include "runtime/simd/attention.h"

#include <algorithm>
#include <limits>

// clang-format off
#include "runtime/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/simd/attention.cc"
#include "hwy/foreach_target.h"
#include "runtime/simd/tile-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace wick::simd::HWY_NAMESPACE {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <int kRows, int kVectors>
struct Kernel {
  static HWY_NOINLINE void Run(const float* matrix, int64_t stride,
                               int64_t step, int64_t depth, const float* panel,
                               float* result) {
    Tile<kRows, kVectors> tile;
    const float* rows[kRows];
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) rows[r] = matrix + r * stride;
    HWY_UNROLL(2)
    for (int64_t k = 0; k < depth; ++k) {
      tile.Add(rows, k * step, panel + k * kPanel);
    }
    HWY_UNROLL(24)
    for (int i = 0; i < kRows * kVectors; ++i) {
      Write(tile.sums[i],
            result + i / kVectors * kPanel + i % kVectors * kLanes);
    }
  }
};

// result = matrix x panel, where the result is a panel too.
void MultiplyPanel(const float* matrix, int64_t rows, int64_t stride,
                   int64_t step, int64_t depth, const float* panel,
                   int64_t columns, float* result) {
  const RowTiles tiles(rows, kTileRows);
  for (int64_t tile = 0, row = 0; tile < tiles.count;
       row += tiles.size(tile++)) {
    KernelFor<Kernel>(tiles.size(tile), columns)(matrix + row * stride, stride,
                                                 step, depth, panel,
                                                 result + row * kPanel);
  }
}

// A query that sees nothing has no largest score and no sum.
HWY_INLINE Vector ShiftFor(Vector largest) {
  return hn::IfThenZeroElse(hn::Eq(largest, Splat(-kInfinity)), largest);
}
HWY_INLINE Vector InverseOf(Vector total) {
  return hn::IfThenZeroElse(hn::Eq(total, Splat(0)), hn::Div(Splat(1), total));
}

// Turns the scores of one vector of queries into weights, and returns what
// makes those add up to one.
Vector Soften(const Attention& work, int64_t keys, int64_t first,
              float* scores) {
  const Vector scale = Splat(work.scale);
  Vector largest = Splat(-kInfinity);
  for (int64_t k = 0; k < keys; ++k) {
    Vector score = hn::Mul(Read(scores + k * kPanel), scale);
    if (work.mask != nullptr) {
      const float* mask = work.mask + k * work.mask_key_stride;
      score = hn::Add(score, work.mask_query_step == 0
                                 ? Splat(*mask)
                                 : Read(mask + first, work.queries - first));
    }
    if (const int64_t blind = k - work.last_key - first; blind > 0) {
      score = hn::IfThenElse(hn::FirstN(Floats(), std::min(blind, kLanes)),
                             Splat(-kInfinity), score);
    }
    largest = hn::Max(largest, score);
    Write(score, scores + k * kPanel);
  }
  const Vector shift = ShiftFor(largest);
  Vector total = Splat(0);
  for (int64_t k = 0; k < keys; ++k) {
    const Vector weight =
        SmallExponential(hn::Sub(Read(scores + k * kPanel), shift));
    total = hn::Add(total, weight);
    Write(weight, scores + k * kPanel);
  }
  return InverseOf(total);
}

// Each query has a lane. So keys and values are read where they lie, and the
// softmax sums no lanes.
void AttendInLanes(const Attention& work, float* scratch) {
  const int64_t keys = std::min(work.keys, work.last_key + work.queries);
  const int64_t depth = work.depth;
  float *panel = scratch, *scores = scratch + depth * kPanel;
  if (work.queries < kPanel) std::fill_n(panel, depth * kPanel, 0.0F);
  for (int64_t q = 0; q < work.queries; ++q) {
    const float* query = work.query + q * work.query_stride;
    HWY_UNROLL(8)
    for (int64_t d = 0; d < depth; ++d) panel[d * kPanel + q] = query[d];
  }
  MultiplyPanel(work.key, keys, work.key_stride, 1, depth, panel, work.queries,
                scores);
  float inverses[kPanel];
  for (int64_t q = 0; q < work.queries; q += kLanes) {
    Write(Soften(work, keys, q, scores + q), inverses + q);
  }
  MultiplyPanel(work.value, depth, 1, work.value_stride, keys, scores,
                work.queries, panel);
  for (int64_t q = 0; q < work.queries; ++q) {
    float* output = work.output + q * work.output_stride;
    const float inverse = inverses[q];
    HWY_UNROLL(8)
    for (int64_t d = 0; d < depth; ++d) {
      output[d] = panel[d * kPanel + q] * inverse;
    }
  }
}

void AttendAlone(const Attention& work, int64_t q, float* scores) {
  const int64_t keys = std::min(work.keys, work.last_key + q + 1);
  const int64_t depth = work.depth;
  const float* query = work.query + q * work.query_stride;
  float largest = -kInfinity;
  for (int64_t k = 0; k < keys; ++k) {
    const float* key = work.key + k * work.key_stride;
    Vector sum = Splat(0);
    for (int64_t d = 0; d < depth; d += kLanes) {
      sum =
          hn::MulAdd(Read(query + d, depth - d), Read(key + d, depth - d), sum);
    }
    scores[k] = hn::ReduceSum(Floats(), sum) * work.scale;
    if (work.mask != nullptr) {
      scores[k] +=
          work.mask[k * work.mask_key_stride + q * work.mask_query_step];
    }
    largest = std::max(largest, scores[k]);
  }
  const Vector shift = ShiftFor(Splat(largest));
  Vector total = Splat(0);
  for (int64_t k = 0; k < keys; k += kLanes) {
    const Vector weight = SmallExponential(hn::Sub(
        hn::LoadNOr(Splat(-kInfinity), Floats(), scores + k, keys - k), shift));
    total = hn::Add(total, weight);
    Write(weight, scores + k);
  }
  const Vector inverse = InverseOf(hn::SumOfLanes(Floats(), total));
  for (int64_t d = 0; d < depth; d += 4 * kLanes) {
    Vector sums[4] = {Splat(0), Splat(0), Splat(0), Splat(0)};
    for (int64_t k = 0; k < keys; ++k) {
      HWY_UNROLL(4)
      for (int v = 0; v < 4; ++v) {
        const int64_t c = d + v * kLanes;
        if (c >= depth) continue;
        sums[v] = hn::MulAdd(
            Splat(scores[k]),
            Read(work.value + k * work.value_stride + c, depth - c), sums[v]);
      }
    }
    HWY_UNROLL(4)
    for (int v = 0; v < 4; ++v) {
      const int64_t c = d + v * kLanes;
      if (c >= depth) continue;
      Write(hn::Mul(sums[v], inverse), work.output + q * work.output_stride + c,
            depth - c);
    }
  }
}

void AttendAny(const Attention& work, float* scratch) {
  if (work.queries > 2) return AttendInLanes(work, scratch);
  for (int64_t q = 0; q < work.queries; ++q) AttendAlone(work, q, scratch);
}

}  // namespace
}  // namespace wick::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wick::simd {

HWY_EXPORT(AttendAny);

void Attend(const Attention& attention, float* scratch) {
  HWY_DYNAMIC_DISPATCH(AttendAny)(attention, scratch);
}

}  // namespace wick::simd
#endif  // HWY_ONCE
