#ifndef WICK_RUNTIME_SIMD_PRODUCT_H_
#define WICK_RUNTIME_SIMD_PRODUCT_H_

#include <cstdint>
#include <span>

#include "runtime/simd/rows.h"

namespace wick::simd {

// Weights are packed in panels of this many columns: [panel][depth][column].
// The last panel is filled up with zeros.
int64_t PanelWidth();

// A stretch of an input's row. That of a convolution has one for each tap.
struct Segment {
  int64_t offset;
  int64_t length;
};

// Longer segments would push their part of a panel out of the cache.
int64_t LongestSegment();

// output = epilogue(input x weights)
struct Product {
  const float* input = nullptr;
  std::span<const int64_t> row_offsets;
  std::span<const Segment> segments;
  const void* panels = nullptr;
  bool is_bfloat16 = false;  // Else the panels hold floats.
  int64_t columns = 0;
  float* output = nullptr;
  int64_t output_stride = 0;
  Epilogue epilogue;
};

void Multiply(const Product& product);

}  // namespace wick::simd

#endif  // WICK_RUNTIME_SIMD_PRODUCT_H_
