#include "runtime/simd/winograd.h"

#include <algorithm>

// clang-format off
#include "runtime/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/simd/winograd.cc"
#include "hwy/foreach_target.h"
#include "runtime/simd/lanes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace wick::simd::HWY_NAMESPACE {
namespace {

// The points are 0, a, -a, b, -b and infinity. These round far less than 1 and
// 2 do. The smaller tile has 0, 1, -1 and infinity.
constexpr float kA = 0.625F, kB = 1.5F, kAA = kA * kA, kBB = kB * kB;

HWY_INLINE Vector Times(float factor, Vector x) {
  return hn::Mul(Splat(factor), x);
}
HWY_INLINE Vector Plus(Vector sum, float factor, Vector x) {
  return hn::MulAdd(Splat(factor), x, sum);
}

// Each of these three works along one dimension.
template <int kSize>
HWY_INLINE void TransformFilter(const Vector* g, Vector* to) {
  constexpr int kPairs = kSize / 2;
  to[0] = Times(kSize == 2 ? -1 : 1 / (kAA * kBB), g[0]);
  HWY_UNROLL(2)
  for (int pair = 0; pair < kPairs; ++pair) {
    const float point = kSize == 2 ? 1 : pair == 0 ? kA : kB;
    const float square = point * point;
    const float divisor =
        kSize == 2 ? 2 : 2 * square * (2 * square - kAA - kBB);
    const Vector even = Plus(g[0], square, g[2]);
    to[1 + 2 * pair] = hn::Div(Plus(even, point, g[1]), Splat(divisor));
    to[2 + 2 * pair] = hn::Div(Plus(even, -point, g[1]), Splat(divisor));
  }
  to[kSize + 1] = g[2];
}

template <int kSize>
HWY_INLINE void TransformInput(const Vector* d, Vector* to) {
  if constexpr (kSize == 2) {
    to[0] = hn::Sub(d[2], d[0]);
    to[1] = hn::Add(d[2], d[1]);
    to[2] = hn::Sub(d[2], d[1]);
    to[3] = hn::Sub(d[3], d[1]);
  } else {
    const Vector even_a = Plus(d[4], -kBB, d[2]),
                 odd_a = Plus(d[3], -kBB, d[1]);
    const Vector even_b = Plus(d[4], -kAA, d[2]),
                 odd_b = Plus(d[3], -kAA, d[1]);
    to[0] = Plus(even_a, -kAA, Plus(d[2], -kBB, d[0]));
    to[1] = Plus(even_a, kA, odd_a);
    to[2] = Plus(even_a, -kA, odd_a);
    to[3] = Plus(even_b, kB, odd_b);
    to[4] = Plus(even_b, -kB, odd_b);
    to[5] = Plus(Plus(d[5], -kBB, d[3]), -kAA, odd_a);
  }
}

template <int kSize>
HWY_INLINE void TransformOutput(const Vector* m, Vector* to) {
  const Vector even_a = hn::Add(m[1], m[2]), odd_a = hn::Sub(m[1], m[2]);
  if constexpr (kSize == 2) {
    to[0] = hn::Add(m[0], even_a);
    to[1] = hn::Add(m[3], odd_a);
  } else {
    const Vector even_b = hn::Add(m[3], m[4]), odd_b = hn::Sub(m[3], m[4]);
    to[0] = hn::Add(hn::Add(m[0], even_a), even_b);
    to[1] = Plus(Times(kA, odd_a), kB, odd_b);
    to[2] = Plus(Times(kAA, even_a), kBB, even_b);
    to[3] = Plus(Plus(m[5], kAA * kA, odd_a), kBB * kB, odd_b);
  }
}

// Applies `kTransform` down the columns of a square, and then along its rows.
// `ends` reads and writes element (y, x).
template <int kFrom, int kTo, void (*kTransform)(const Vector*, Vector*),
          typename Ends>
HWY_INLINE void TransformSquare(Ends& ends) {
  Vector between[kTo][kFrom], from[kFrom], to[kTo];
  for (int x = 0; x < kFrom; ++x) {
    HWY_UNROLL(6)
    for (int y = 0; y < kFrom; ++y) from[y] = ends.Get(y, x);
    kTransform(from, to);
    HWY_UNROLL(6)
    for (int y = 0; y < kTo; ++y) between[y][x] = to[y];
  }
  for (int y = 0; y < kTo; ++y) {
    kTransform(between[y], to);
    HWY_UNROLL(6)
    for (int x = 0; x < kTo; ++x) ends.Put(y, x, to[x]);
  }
}

template <int kSize>
struct FilterEnds {
  HWY_INLINE Vector Get(int y, int x) const {
    return Read(filters + (y * 3 + x) * count + first, count - first);
  }
  HWY_INLINE void Put(int y, int x, Vector value) const {
    Write(value, points + (y * (kSize + 2) + x) * point_stride + first,
          count - first);
  }
  void Run() {
    for (; first < count; first += kLanes) {
      TransformSquare<3, kSize + 2, TransformFilter<kSize>>(*this);
    }
  }

  const float* filters;
  int64_t count;
  float* points;
  int64_t point_stride;
  int64_t first = 0;
};

// A tile that is whole lies inside the image, and has only full vectors.
template <int kSize, bool kIsWhole>
struct TileEnds {
  HWY_INLINE bool Holds(int y, int x) const {
    return kIsWhole || (static_cast<uint64_t>(tile.y + y) < tile.height &&
                        static_cast<uint64_t>(tile.x + x) < tile.width);
  }
  HWY_INLINE int64_t Pixel(int y, int x) const {
    return ((tile.y + y) * tile.width + tile.x + x) * tile.channels + channel;
  }
  HWY_INLINE float* Point(int y, int x) const {
    return tile.points + (y * (kSize + 2) + x) * tile.point_stride + channel;
  }
  HWY_INLINE int64_t count() const {
    return kIsWhole ? kLanes : tile.channels - channel;
  }

  WinogradTile tile;
  int64_t channel = 0;
};

template <int kSize, bool kIsWhole>
struct InputEnds : TileEnds<kSize, kIsWhole> {
  HWY_INLINE Vector Get(int y, int x) const {
    return this->Holds(y, x) ? Read(image + this->Pixel(y, x), this->count())
                             : Splat(0);
  }
  HWY_INLINE void Put(int y, int x, Vector value) const {
    Write(value, this->Point(y, x), this->count());
  }
  static void Run(const WinogradTile& tile, const float* image) {
    for (InputEnds ends{{tile}, image}; ends.channel < tile.channels;
         ends.channel += kLanes) {
      TransformSquare<kSize + 2, kSize + 2, TransformInput<kSize>>(ends);
    }
  }

  const float* image;
};

template <int kSize, bool kIsWhole>
struct OutputEnds : TileEnds<kSize, kIsWhole> {
  HWY_INLINE Vector Get(int y, int x) const {
    return Read(this->Point(y, x), this->count());
  }
  HWY_INLINE void Put(int y, int x, Vector value) {
    spoilt = hn::Or(spoilt, hn::Sub(value, value));
    if (!this->Holds(y, x)) return;
    Finish(value, epilogue, this->channel, image, this->Pixel(y, x),
           this->count());
  }
  static bool Run(const WinogradTile& tile, const Epilogue& epilogue,
                  float* image) {
    OutputEnds ends{{tile}, epilogue, image, Splat(0)};
    for (; ends.channel < tile.channels; ends.channel += kLanes) {
      TransformSquare<kSize + 2, kSize, TransformOutput<kSize>>(ends);
    }
    return hn::AllFalse(Floats(), hn::IsNaN(ends.spoilt));
  }

  Epilogue epilogue;
  float* image;
  Vector spoilt;
};

template <template <int, bool> typename Ends>
HWY_INLINE auto RunnerFor(const WinogradTile& tile, int64_t reach) {
  const bool is_whole = tile.y >= 0 && tile.y + reach <= tile.height &&
                        tile.x >= 0 && tile.x + reach <= tile.width &&
                        tile.channels % kLanes == 0;
  if (tile.size == 2)
    return is_whole ? Ends<2, true>::Run : Ends<2, false>::Run;
  return is_whole ? Ends<4, true>::Run : Ends<4, false>::Run;
}

void FromFilters(int size, const float* filters, int64_t count, float* points,
                 int64_t point_stride) {
  if (size == 2)
    return FilterEnds<2>{filters, count, points, point_stride}.Run();
  FilterEnds<4>{filters, count, points, point_stride}.Run();
}

void FromInput(const WinogradTile& tile, const float* image) {
  RunnerFor<InputEnds>(tile, tile.size + 2)(tile, image);
}

bool ToOutput(const WinogradTile& tile, const Epilogue& epilogue,
              float* image) {
  const bool is_finite =
      RunnerFor<OutputEnds>(tile, tile.size)(tile, epilogue, image);
  ActivateStored(
      epilogue.activation,
      image + (tile.y * tile.width + tile.x) * tile.channels,
      std::min<int64_t>(tile.size, tile.height - tile.y),
      tile.width * tile.channels,
      std::min<int64_t>(tile.size, tile.width - tile.x) * tile.channels);
  return is_finite;
}

}  // namespace
}  // namespace wick::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wick::simd {

HWY_EXPORT(FromFilters);
HWY_EXPORT(FromInput);
HWY_EXPORT(ToOutput);

void FiltersToPoints(int size, const float* filters, int64_t count,
                     float* points, int64_t point_stride) {
  HWY_DYNAMIC_DISPATCH(FromFilters)(size, filters, count, points, point_stride);
}

void InputToPoints(const WinogradTile& tile, const float* image) {
  HWY_DYNAMIC_DISPATCH(FromInput)(tile, image);
}

bool PointsToOutput(const WinogradTile& tile, const Epilogue& epilogue,
                    float* image) {
  return HWY_DYNAMIC_DISPATCH(ToOutput)(tile, epilogue, image);
}

}  // namespace wick::simd
#endif  // HWY_ONCE
