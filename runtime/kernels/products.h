#ifndef WICK_RUNTIME_KERNELS_PRODUCTS_H_
#define WICK_RUNTIME_KERNELS_PRODUCTS_H_

#include <array>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "runtime/plan/packed_weights.h"
#include "runtime/plan/step.h"
#include "runtime/simd/product.h"

// Matrix products with a packed weight, shared among threads.
namespace wick::plan {

// Calls `pack(first, count)` for the output channels of each panel, and gives
// back the pages of a mapped weight as it goes.
void ForEachPanel(const WeightView& weight,
                  absl::FunctionRef<void(int64_t, int64_t)> pack);

// The weight, in fp32 or bf16, has its output channels first. Its other
// dimensions are the depth, from the slowest to the fastest.
const void* PackPanels(PackedWeights& packed, const WeightView& weight);

// A part of an output that is one task.
struct Block {
  int64_t row, rows, column, columns;
};
inline constexpr int64_t kMostBlockRows = 144;

// Calls `run` for the blocks of `count` products. `column_bytes` is the size of
// one column's weights.
void ForEachBlock(int threads, int64_t count, int64_t rows, int64_t columns,
                  int64_t column_bytes,
                  absl::FunctionRef<void(int64_t, const Block&)> run);

struct MatrixProduct {
  // Adds to each row of the input.
  void AddSegment(int64_t offset, int64_t length);
  // The output is dense.
  void Run(int threads, const float* input, float* output,
           const simd::Epilogue& epilogue) const;

  // The input's rows start on a grid: of images, lines and pixels, say.
  std::array<int64_t, 3> row_counts = {1, 1, 1};
  std::array<int64_t, 3> row_strides = {0, 0, 0};
  absl::InlinedVector<simd::Segment, 3> segments;
  int64_t depth = 0;
  int64_t columns = 0;
  const void* panels = nullptr;
  bool is_bfloat16 = false;

  // For several products at once, whose panels follow each other.
  int64_t count = 1;
  int64_t input_stride = 0;
  int64_t output_stride = 0;
};

}  // namespace wick::plan

#endif  // WICK_RUNTIME_KERNELS_PRODUCTS_H_
