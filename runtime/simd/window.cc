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

// For the usual filters. Each pixel that it reads serves all the taps that fall
// on it, where the general form reads it once for each.
template <int kTaps, int kStride>
struct Filter {
  // With the weights of a line, these fill sixteen registers.
  static constexpr int kPixels = 7;
  static constexpr int kReach = (kPixels - 1) * kStride + kTaps;

  template <bool kIsInside>
  static HWY_INLINE void AddLine(const float* input, int64_t channels,
                                 const float* weights, int64_t start,
                                 int64_t width, Vector (&sums)[kPixels]) {
    Vector taps[kTaps];
    HWY_UNROLL(7)
    for (int t = 0; t < kTaps; ++t) taps[t] = Read(weights + t * channels);
    int64_t offset = start * channels;
    HWY_UNROLL(24)
    for (int x = 0; x < kReach; ++x, offset += channels) {
      if (!kIsInside && static_cast<uint64_t>(start + x) >= width) continue;
      const Vector pixel = Read(input + offset);
      HWY_UNROLL(7)
      for (int p = 0; p < kPixels; ++p) {
        const int t = x - p * kStride;
        if (t >= 0 && t < kTaps) sums[p] = hn::MulAdd(pixel, taps[t], sums[p]);
      }
    }
  }

  template <bool kIsInside>
  static HWY_INLINE void RunPixels(const Slider<true>& row, int64_t pixel) {
    const Window& window = row.window;
    const int64_t channels = window.channels, width = window.x.input;
    const int64_t count = kIsInside ? kPixels : window.x.output - pixel;
    const Epilogue& epilogue = row.epilogue;
    for (int64_t next = 0; next < channels; next += kLanes) {
      // The last vector may do some channels again.
      const int64_t c = std::min(next, channels - kLanes);
      Vector sums[kPixels];
      HWY_UNROLL(7)
      for (Vector& sum : sums)
        sum = epilogue.bias ? Read(epilogue.bias + c) : Splat(0);
      for (int64_t y = row.down.first; y < row.down.last; ++y) {
        const int64_t line = row.down.start + y * window.y.dilation;
        AddLine<kIsInside>(window.input + line * width * channels + c, channels,
                           row.weights + y * kTaps * channels + c,
                           pixel * kStride - window.x.padding, width, sums);
      }
      const int64_t offset = row.row_start + pixel * channels + c;
      if (epilogue.residual) {
        HWY_UNROLL(7)
        for (int p = 0; p < kPixels; ++p) {
          if (p >= count) continue;
          sums[p] =
              hn::Add(sums[p], Read(epilogue.residual + offset + p * channels));
        }
      }
      ActivateHeld(epilogue.activation, sums);
      float* output = window.output + offset;
      HWY_UNROLL(7)
      for (int p = 0; p < kPixels; ++p, output += channels) {
        if (p < count) Write(sums[p], output);
      }
    }
  }

  // Returns whether the row is of this kind.
  static HWY_NOINLINE bool Run(const Slider<true>& given) {
    const Slide& x = given.window.x;
    if (x.taps != kTaps || x.stride != kStride || x.dilation != 1 ||
        given.window.channels < kLanes) {
      return false;
    }
    const Slider<true> row = given;  // No store can change a copy.
    for (int64_t pixel = 0; pixel < x.output; pixel += kPixels) {
      const int64_t start = pixel * kStride - x.padding;
      if (start >= 0 && start + kReach <= x.input) {
        RunPixels<true>(row, pixel);
      } else {
        RunPixels<false>(row, pixel);
      }
    }
    return true;
  }
};

void Convolve(const Window& window, int64_t row, const float* weights,
              const Epilogue& epilogue) {
  const int64_t length = window.x.output * window.channels;
  const Slider<true> slider{
      window, {window.y, row}, row * length, weights, epilogue};
  if (!Filter<3, 1>::Run(slider) && !Filter<3, 2>::Run(slider) &&
      !Filter<5, 1>::Run(slider) && !Filter<5, 2>::Run(slider) &&
      !Filter<7, 1>::Run(slider)) {
    slider.RunRow();
  }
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
