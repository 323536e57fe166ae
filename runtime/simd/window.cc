#include "runtime/simd/window.h"

#include <algorithm>
#include <limits>

// clang-format off
#include "runtime/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/simd/window.cc"
#include "hwy/foreach_target.h"
#include "runtime/simd/lanes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace wick::simd::HWY_NAMESPACE {
namespace {

// The taps of one window that fall inside the image.
struct Taps {
  HWY_INLINE Taps(const Slide& slide, int64_t place)
      : start(place * slide.stride - slide.padding), last(slide.taps) {
    while (first < last && start + first * slide.dilation < 0) ++first;
    while (first < last && start + (last - 1) * slide.dilation >= slide.input) {
      --last;
    }
  }

  int64_t start, first = 0, last;
};

// Pools if it has no weights.
template <bool kHasWeights>
struct Slider {
  // Neighbouring pixels, whose taps are the same, from `channel` on.
  template <int kPixels, int kVectors, bool kIsWhole>
  HWY_INLINE void Run(const Taps& across, int64_t pixel,
                      int64_t channel) const {
    const int64_t channels = window.channels;
    const int64_t count = kIsWhole ? kLanes : channels - channel;
    const int64_t tap_step = window.x.dilation * channels;
    const int64_t pixel_step = window.x.stride * channels;
    Vector sums[kPixels * kVectors];
    HWY_UNROLL(12)
    for (Vector& sum : sums) {
      sum = Splat(kHasWeights ? 0 : -std::numeric_limits<float>::infinity());
    }
    for (int64_t y = down.first; y < down.last; ++y) {
      int64_t from = ((down.start + y * window.y.dilation) * window.x.input +
                      across.start) *
                         channels +
                     across.first * tap_step + channel;
      int64_t tap = (y * window.x.taps + across.first) * channels + channel;
      for (int64_t x = across.first; x < across.last;
           ++x, from += tap_step, tap += channels) {
        HWY_UNROLL(8)
        for (int v = 0; v < kVectors; ++v) {
          const Vector weight =
              kHasWeights ? Read(weights + tap + v * kLanes, count) : Splat(0);
          HWY_UNROLL(4)
          for (int p = 0; p < kPixels; ++p) {
            const Vector input =
                Read(window.input + from + p * pixel_step + v * kLanes, count);
            Vector& sum = sums[p * kVectors + v];
            sum = kHasWeights ? hn::MulAdd(input, weight, sum)
                              : Maximum(sum, input);
          }
        }
      }
    }
    HWY_UNROLL(12)
    for (int i = 0; i < kPixels * kVectors; ++i) {
      const int64_t c = channel + i % kVectors * kLanes;
      Finish(sums[i], epilogue, c, window.output,
             row_start + (pixel + i / kVectors) * channels + c, count);
    }
  }

  template <int kPixels, int kVectors>
  HWY_INLINE void RunChannels(const Taps& across, int64_t pixel) const {
    int64_t c = 0;
    for (; c + kVectors * kLanes <= window.channels; c += kVectors * kLanes) {
      Run<kPixels, kVectors, true>(across, pixel, c);
    }
    for (; c + kLanes <= window.channels; c += kLanes) {
      Run<kPixels, 1, true>(across, pixel, c);
    }
    if (c < window.channels) Run<kPixels, 1, false>(across, pixel, c);
  }

  HWY_INLINE void RunRow() const {
    const Slide& x = window.x;
    for (int64_t pixel = 0; pixel < x.output;) {
      const Taps across(x, pixel);
      const int64_t reach =
          across.start + 3 * x.stride + (x.taps - 1) * x.dilation;
      if (across.start >= 0 && reach < x.input && pixel + 4 <= x.output) {
        RunChannels<4, 2>(across, pixel);
        pixel += 4;
      } else {
        RunChannels<1, 6>(across, pixel++);
      }
    }
  }

  Window window;
  Taps down;
  int64_t row_start;
  const float* weights;
  Epilogue epilogue;
};

void Convolve(const Window& window, int64_t row, const float* weights,
              const Epilogue& epilogue) {
  const int64_t length = window.x.output * window.channels;
  Slider<true>{window, {window.y, row}, row * length, weights, epilogue}
      .RunRow();
  ActivateStored(epilogue.activation, window.output + row * length, 1, 0,
                 length);
}

void Pool(const Window& window, int64_t row) {
  const int64_t length = window.x.output * window.channels;
  Slider<false>{window, {window.y, row}, row * length, nullptr, {}}.RunRow();
}

}  // namespace
}  // namespace wick::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wick::simd {

HWY_EXPORT(Convolve);
HWY_EXPORT(Pool);

void ConvolveDepthwise(const Window& window, int64_t row, const float* weights,
                       const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(Convolve)(window, row, weights, epilogue);
}

void PoolMaximum(const Window& window, int64_t row) {
  HWY_DYNAMIC_DISPATCH(Pool)(window, row);
}

}  // namespace wick::simd
#endif  // HWY_ONCE
