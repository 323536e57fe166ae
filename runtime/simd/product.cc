#include "runtime/simd/product.h"

#include <algorithm>

// clang-format off
#include "runtime/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/simd/product.cc"
#include "hwy/foreach_target.h"
#include "runtime/simd/tile-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace wick::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kLongest = (int64_t{64} << 10) / (kPanel * sizeof(float));

// One tile's share of some segments and one panel.
struct Work {
  const float* input;
  const int64_t* row_offsets;
  std::span<const Segment> segments;
  const void* weights;
  // The tiles of one block share the fetching of the next block's weights, so
  // that memory is read while they compute.
  const char* ahead;
  int64_t ahead_step;
  float* output;
  int64_t stride;
  int64_t columns;
  bool adds_to_output;
  Epilogue epilogue;
};

template <int kRows, int kVectors>
HWY_INLINE void Store(Tile<kRows, kVectors>& tile, const Work& work,
                      int64_t columns) {
  float* output = work.output;
  const int64_t stride = work.stride;
  const Epilogue epilogue = work.epilogue;
  const float* addends[] = {work.adds_to_output ? output : nullptr,
                            epilogue.bias, epilogue.residual};
  HWY_UNROLL(3)
  for (int a = 0; a < 3; ++a) {
    if (addends[a] == nullptr) continue;
    HWY_UNROLL(24)
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int64_t row = a == 1 ? 0 : i / kVectors, c = i % kVectors * kLanes;
      const int64_t count = c + kLanes < kVectors * kLanes ? kLanes : columns - c;
      tile.sums[i] =
          hn::Add(tile.sums[i], Read(addends[a] + row * stride + c, count));
    }
  }
  if (epilogue.activation == Function::kRelu) {
    HWY_UNROLL(24)
    for (Vector& sum : tile.sums) sum = Relu(sum);
  }
  HWY_UNROLL(24)
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int64_t c = i % kVectors * kLanes;
    const int64_t count = c + kLanes < kVectors * kLanes ? kLanes : columns - c;
    Write(tile.sums[i], output + i / kVectors * stride + c, count);
  }
}

template <typename Weight>
struct Kernels {
  template <int kRows, int kVectors>
  struct Of {
    static HWY_NOINLINE void Run(const Work& work) {
      constexpr int64_t kLines = (kPanel * sizeof(Weight) + 63) / 64;
      // So few sums would wait for each other, without a second set.
      constexpr bool kHasSpare = kRows * kVectors <= 6;
      Tile<kRows, kVectors> tile, spare;
      const auto* weights = static_cast<const Weight*>(work.weights);
      const char* ahead = work.ahead;
      const int64_t ahead_step = work.ahead_step;
      for (const Segment& segment : work.segments) {
        const float* rows[kRows];
        HWY_UNROLL(6)
        for (int r = 0; r < kRows; ++r) {
          rows[r] = work.input + work.row_offsets[r] + segment.offset;
        }
        const int64_t length = segment.length;
        int64_t k = 0;
        for (; k + 2 <= length; k += 2, weights += 2 * kPanel) {
          HWY_UNROLL(8)
          for (int64_t line = 0; line < 2 * kLines; ++line) {
            __builtin_prefetch(ahead + line * 64, 0, 2);
          }
          ahead += ahead_step;
          tile.Add(rows, k, weights);
          (kHasSpare ? spare : tile).Add(rows, k + 1, weights + kPanel);
        }
        if (k < length) {
          tile.Add(rows, k, weights);
          weights += kPanel;
        }
      }
      if constexpr (kHasSpare) {
        HWY_UNROLL(6)
        for (int i = 0; i < kRows * kVectors; ++i) {
          tile.sums[i] = hn::Add(tile.sums[i], spare.sums[i]);
        }
      }
      Store(tile, work, work.columns);
    }
  };
};

template <typename Weight>
void MultiplyBy(const Product& product) {
  constexpr int64_t kRowBytes = kPanel * sizeof(Weight);
  constexpr int64_t kLeastLead = 4096;
  const int64_t rows = product.row_offsets.size();
  const int64_t stride = product.output_stride;
  const RowTiles tiles(rows, kTileRows);
  const Epilogue& epilogue = product.epilogue;
  // Else the first rows would have left the cache before they are activated.
  const bool activates_tiles = tiles.count > 8;
  const auto* weights = static_cast<const char*>(product.panels);
  Work work;
  work.input = product.input;
  work.stride = stride;
  work.ahead_step = (2 * kRowBytes + tiles.count - 1) / tiles.count;
  for (int64_t column = 0; column < product.columns; column += kPanel) {
    work.columns = std::min(kPanel, product.columns - column);
    for (size_t first = 0, last = 0; first < product.segments.size();
         first = last) {
      int64_t depth = 0;
      do {
        depth += product.segments[last++].length;
      } while (last < product.segments.size() &&
               depth + product.segments[last].length <= kLongest);
      const bool ends = last == product.segments.size();
      work.segments = product.segments.subspan(first, last - first);
      work.weights = weights;
      work.adds_to_output = first > 0;
      work.epilogue = {};
      if (ends) work.epilogue.activation = epilogue.activation;
      if (ends && epilogue.bias) work.epilogue.bias = epilogue.bias + column;
      work.ahead = weights + (tiles.count == 1
                                  ? kLeastLead
                                  : std::max(depth * kRowBytes, kLeastLead));
      for (int64_t tile = 0, row = 0; tile < tiles.count; ++tile) {
        const int64_t offset = row * stride + column;
        work.row_offsets = &product.row_offsets[row];
        work.output = product.output + offset;
        if (ends && epilogue.residual) {
          work.epilogue.residual = epilogue.residual + offset;
        }
        KernelFor<Kernels<Weight>::template Of>(tiles.size(tile),
                                                work.columns)(work);
        if (ends && activates_tiles) {
          ActivateStored(epilogue.activation, work.output, tiles.size(tile),
                         stride, work.columns);
        }
        work.ahead += depth / 2 * work.ahead_step;
        row += tiles.size(tile);
      }
      weights += depth * kRowBytes;
    }
  }
  if (activates_tiles) return;
  ActivateStored(epilogue.activation, product.output, rows, stride,
                 product.columns);
}

void MultiplyAny(const Product& product) {
  if (product.is_bfloat16) return MultiplyBy<hwy::bfloat16_t>(product);
  MultiplyBy<float>(product);
}

int64_t GetPanel() { return kPanel; }
int64_t GetLongest() { return kLongest; }

}  // namespace
}  // namespace wick::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wick::simd {

HWY_EXPORT(MultiplyAny);
HWY_EXPORT(GetPanel);
HWY_EXPORT(GetLongest);

int64_t PanelWidth() { return HWY_DYNAMIC_DISPATCH(GetPanel)(); }
int64_t LongestSegment() { return HWY_DYNAMIC_DISPATCH(GetLongest)(); }
void Multiply(const Product& product) {
  HWY_DYNAMIC_DISPATCH(MultiplyAny)(product);
}

}  // namespace wick::simd
#endif  // HWY_ONCE
