#ifndef WICK_RUNTIME_SIMD_INTEGER_PRODUCT_H_
#define WICK_RUNTIME_SIMD_INTEGER_PRODUCT_H_

#include <cstdint>

#include "runtime/simd/rows.h"

namespace wick::simd {

// A row's numbers are scale * (byte - zero).
struct RowScale {
  float scale;
  int32_t zero;
};

// Rounds a row to bytes that span its range, and zero. A row that is not finite
// gets the scale NaN.
RowScale QuantizeRow(const float* row, int64_t length, uint8_t* bytes);

// The most that two neighbours (2i, 2i + 1) of one sign in a weight's row may
// add up to, in size. Past it, AVX2's sums of two products would saturate.
inline constexpr int kLargestPair = 128;
// Past this depth, the sums could overflow.
inline constexpr int64_t kLargestIntegerDepth = 60'000;

// output = epilogue(input x weights), with sums in 32-bit integers.
struct IntegerProduct {
  const uint8_t* input = nullptr;  // Rows of `quads * 4` bytes.
  const RowScale* row_scales = nullptr;
  int64_t rows = 0;
  int64_t quads = 0;
  // [panel][quad][column][4], with PanelWidth() columns to a panel.
  const int8_t* panels = nullptr;
  // Both go on to the end of the last panel.
  const float* column_scales = nullptr;
  const int32_t* column_sums = nullptr;
  int64_t columns = 0;
  float* output = nullptr;
  int64_t output_stride = 0;
  Epilogue epilogue;
};

void Multiply(const IntegerProduct& product);

}  // namespace wick::simd

#endif  // WICK_RUNTIME_SIMD_INTEGER_PRODUCT_H_
