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

// Some segments times their part of one panel, tile after tile.
struct Work {
  const float* input;
  const int64_t* row_offsets;
  std::span<const Segment> segments;
  int64_t depth;
  const void* weights;
  // The tiles share the fetching of the weights that come next, so that memory
  // is read while they compute.
  const char* ahead;
  int64_t ahead_step;
  float* output;
  int64_t stride;
  int64_t columns;
  bool adds_to_output;
  Epilogue epilogue;
  bool activates_tiles;
};

template <int kRows, int kVectors>
HWY_INLINE void AddStored(Tile<kRows, kVectors>& tile, const float* from,
                          int64_t stride, int64_t last_count) {
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r, from += stride) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const int64_t count = v + 1 < kVectors ? kLanes : last_count;
      tile.at(r, v) = hn::Add(tile.at(r, v), Read(from + v * kLanes, count));
    }
  }
}

// Each row's last vector has `last_count` columns.
template <int kRows, int kVectors>
HWY_INLINE void Store(Tile<kRows, kVectors>& tile, const Work& work,
                      int64_t last_count) {
  float* output = work.output;
  const int64_t stride = work.stride;
  const Epilogue& epilogue = work.epilogue;
  if (work.adds_to_output) AddStored(tile, output, stride, last_count);
  if (epilogue.bias) AddStored(tile, epilogue.bias, 0, last_count);
  if (epilogue.residual) AddStored(tile, epilogue.residual, stride, last_count);
  ActivateHeld(epilogue.activation, tile.sums);
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r, output += stride) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      Write(tile.at(r, v), output + v * kLanes,
            v + 1 < kVectors ? kLanes : last_count);
    }
  }
}

// Lines that a tile will need at its end, and that no hardware would foresee.
template <int kRows, int kVectors>
HWY_INLINE void FetchTile(const float* corner, int64_t stride) {
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r, corner += stride) {
    HWY_UNROLL(4)
    for (int64_t c = 0; c < kVectors * kLanes; c += 16)
      __builtin_prefetch(corner + c);
  }
}

template <typename Weight, int kRows, int kVectors>
HWY_INLINE void RunTile(const Work& work) {
  constexpr int64_t kLines = (2 * kPanel * sizeof(Weight) + 63) / 64;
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
      rows[r] = work.input + segment.offset + work.row_offsets[r];
    }
    const int64_t length = segment.length;
    int64_t k = 0;
    for (; k + 2 <= length; k += 2, weights += 2 * kPanel) {
      HWY_UNROLL(8)
      for (int64_t line = 0; line < kLines; ++line) {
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
  const int64_t last_count = work.columns - (kVectors - 1) * kLanes;
  if (last_count == kLanes) return Store(tile, work, kLanes);
  Store(tile, work, last_count);
}

template <typename Weight>
struct Kernels {
  template <int kRows, int kVectors>
  struct Of {
    // Leaves `work` at the rows that follow.
    static HWY_NOINLINE void Run(Work& work, int64_t tiles) {
      const float*& residual = work.epilogue.residual;
      for (; tiles > 0; --tiles) {
        FetchTile<kRows, kVectors>(work.output, work.stride);
        if (residual) FetchTile<kRows, kVectors>(residual, work.stride);
        RunTile<Weight, kRows, kVectors>(work);
        if (work.activates_tiles) {
          ActivateStored(work.epilogue.activation, work.output, kRows,
                         work.stride, work.columns);
        }
        work.row_offsets += kRows;
        work.ahead += work.depth / 2 * work.ahead_step;
        work.output += kRows * work.stride;
        if (residual) residual += kRows * work.stride;
      }
    }
  };
};

template <typename Weight>
void MultiplyBy(const Product& product) {
  constexpr int64_t kRowBytes = kPanel * sizeof(Weight);
  constexpr int64_t kLeastLead = 4096;
  const int64_t rows = product.row_offsets.size();
  const std::span<const Segment> segments = product.segments;
  const RowTiles tiles(rows, kTileRows);
  const Epilogue& epilogue = product.epilogue;
  const auto* weights = static_cast<const char*>(product.panels);
  Work work;
  work.input = product.input;
  work.stride = product.output_stride;
  // One row leaves nothing to overlap, and the hardware follows it better.
  work.ahead_step =
      rows == 1 ? 0 : (2 * kRowBytes + tiles.count - 1) / tiles.count;
  // Else the first rows would have left the cache before they are activated.
  work.activates_tiles = tiles.count > 8;
  for (int64_t column = 0; column < product.columns; column += kPanel) {
    work.columns = std::min(kPanel, product.columns - column);
    for (size_t first = 0, last = 0; first < segments.size(); first = last) {
      work.depth = 0;
      do {
        work.depth += segments[last++].length;
      } while (last < segments.size() &&
               work.depth + segments[last].length <= kLongest);
      const int64_t bytes = work.depth * kRowBytes;
      work.row_offsets = product.row_offsets.data();
      work.segments = segments.subspan(first, last - first);
      work.weights = weights;
      work.ahead = weights + (tiles.count == 1 ? kLeastLead
                                               : std::max(bytes, kLeastLead));
      work.output = product.output + column;
      work.adds_to_output = first > 0;
      work.epilogue =
          last == segments.size() ? epilogue.From(column, column) : Epilogue();
      if (tiles.larger > 0) {
        KernelFor<Kernels<Weight>::template Of>(tiles.least + 1, work.columns)(
            work, tiles.larger);
      }
      KernelFor<Kernels<Weight>::template Of>(tiles.least, work.columns)(
          work, tiles.count - tiles.larger);
      weights += bytes;
    }
  }
  if (work.activates_tiles) return;
  ActivateStored(epilogue.activation, product.output, rows, work.stride,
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
