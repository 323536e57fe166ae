#ifndef WICK_RUNTIME_SIMD_WINOGRAD_H_
#define WICK_RUNTIME_SIMD_WINOGRAD_H_

#include <cstdint>

#include "runtime/simd/rows.h"

namespace wick::simd {

// Winograd's form of a 3x3 convolution makes a tile of 2x2 or 4x4 outputs from
// one product at each of (size + 2)^2 points.
struct WinogradTile {
  int size = 0;
  // The tile's corner in a dense channels-last image. It may reach outside.
  int64_t y = 0;
  int64_t x = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  // The channels of point p start at points[p * point_stride].
  float* points = nullptr;
  int64_t point_stride = 0;
};

// From `count` filters as [y][x][filter] to [point][filter].
void FiltersToPoints(int size, const float* filters, int64_t count,
                     float* points, int64_t point_stride);
void InputToPoints(const WinogradTile& tile, const float* image);
// Returns whether all its sums were finite. If not, the tile is wrong: a NaN
// or an infinity has reached outputs whose windows do not hold it.
bool PointsToOutput(const WinogradTile& tile, const Epilogue& epilogue,
                    float* image);

}  // namespace wick::simd

#endif  // WICK_RUNTIME_SIMD_WINOGRAD_H_
