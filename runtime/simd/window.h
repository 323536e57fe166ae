#ifndef WICK_RUNTIME_SIMD_WINDOW_H_
#define WICK_RUNTIME_SIMD_WINDOW_H_

#include <cstdint>

#include "runtime/simd/rows.h"

namespace wick::simd {

// How a window slides along one dimension.
struct Slide {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
};

// A window over one dense channels-last image, that keeps the channels apart.
struct Window {
  Slide y;
  Slide x;
  int64_t channels = 0;
  const float* input = nullptr;
  float* output = nullptr;
};

// Each computes one row of the output. The weights are [y][x][channel].
void ConvolveDepthwise(const Window& window, int64_t row, const float* weights,
                       const Epilogue& epilogue);
void PoolMaximum(const Window& window, int64_t row);

}  // namespace wick::simd

#endif  // WICK_RUNTIME_SIMD_WINDOW_H_
