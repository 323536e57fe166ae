// A tile of a matrix product, held in registers. Highway includes this once for
// each target.
#if defined(WICK_RUNTIME_SIMD_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WICK_RUNTIME_SIMD_TILE_INL_H_
#undef WICK_RUNTIME_SIMD_TILE_INL_H_
#else
#define WICK_RUNTIME_SIMD_TILE_INL_H_
#endif

#include <array>
#include <utility>

#include "runtime/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wick::simd::HWY_NAMESPACE {

inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = HWY_REGISTERS >= 32 ? 4 : 2;
inline constexpr int64_t kPanel = kTileVectors * kLanes;

HWY_INLINE Vector Read(const hwy::bfloat16_t* from) {
  return hn::PromoteTo(Floats(),
                       hn::LoadU(hn::Rebind<hwy::bfloat16_t, Floats>(), from));
}

template <int kRows, int kVectors>
struct Tile {
  HWY_INLINE Tile() {
    HWY_UNROLL(24)
    for (int i = 0; i < kRows * kVectors; ++i) sums[i] = Splat(0);
  }

  // Adds the outer product of element `k` of each row and one row of a panel.
  template <typename Weight>
  HWY_INLINE void Add(const float* const* rows, int64_t k,
                      const Weight* panel_row) {
    Vector weights[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v)
      weights[v] = Read(panel_row + v * kLanes);
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      const Vector input = Splat(rows[r][k]);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        at(r, v) = hn::MulAdd(input, weights[v], at(r, v));
      }
    }
  }

  HWY_INLINE Vector& at(int row, int vector) {
    return sums[row * kVectors + vector];
  }

  Vector sums[kRows * kVectors];
};

template <template <int, int> typename Kernel, int... kNumbers>
constexpr auto TableOf(std::integer_sequence<int, kNumbers...> /*all*/) {
  return std::array{&Kernel<kNumbers / kTileVectors + 1,
                            kNumbers % kTileVectors + 1>::Run...};
}

// `Kernel<rows, vectors>::Run`, with as many vectors as `columns` need.
template <template <int, int> typename Kernel, int kMostRows = kTileRows>
HWY_INLINE auto KernelFor(int64_t rows, int64_t columns) {
  static constexpr auto kTable = TableOf<Kernel>(
      std::make_integer_sequence<int, kMostRows * kTileVectors>());
  return kTable[(rows - 1) * kTileVectors + (columns - 1) / kLanes];
}

// Cuts rows into tiles of nearly one size: a last tile of one row would be
// slow.
struct RowTiles {
  RowTiles(int64_t rows, int64_t most)
      : count((rows + most - 1) / most),
        least(rows / count),
        larger(rows % count) {}
  int64_t size(int64_t tile) const { return least + (tile < larger); }

  int64_t count, least, larger;
};

}  // namespace wick::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WICK_RUNTIME_SIMD_TILE_INL_H_
