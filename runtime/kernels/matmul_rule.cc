#include <algorithm>

#include "runtime/kernels/products.h"
#include "runtime/kernels/rules.h"
#include "runtime/plan/threads.h"

namespace wick::plan {
namespace {

// Each task packs one panel of one right matrix, and uses it for all the rows.
struct BatchedProduct {
  void RunPanel(const Memory& memory, int64_t matrix, int64_t column,
                float* panel) const {
    const int64_t last = left.rank() - 1, width = simd::PanelWidth();
    const int64_t rows = left.sizes[last - 1], depth = left.sizes[last];
    const int64_t columns = right.sizes[last];
    const int64_t count = std::min(width, columns - column);
    float* to = memory.floats(output) + matrix * rows * columns + column;
    const float* a = memory.floats(left.address);
    float* b = memory.floats(right.address) + column * right.strides[last];
    for (int64_t d = last - 2; d >= 0; matrix /= left.sizes[d--]) {
      a += matrix % left.sizes[d] * left.strides[d];
      b += matrix % left.sizes[d] * right.strides[d];
    }
    if (count < width) std::fill_n(panel, depth * width, 0.0F);
    const simd::Rows source{b, right.strides[last - 1], right.strides[last]};
    simd::Apply(simd::Function::kCopy, depth, count, {panel, width}, &source);
    int64_t offsets[kMostBlockRows];
    for (int64_t first = 0; first < rows; first += kMostBlockRows) {
      const size_t height = std::min(kMostBlockRows, rows - first);
      for (size_t r = 0; r < height; ++r) {
        offsets[r] = (first + r) * left.strides[last - 1];
      }
      simd::Multiply(simd::Product{a,
                                   {offsets, height},
                                   shape.segments,
                                   panel,
                                   false,
                                   count,
                                   to + first * columns,
                                   columns,
                                   {}});
    }
  }

  void operator()(const Memory& memory) const {
    const int64_t width = simd::PanelWidth(), columns = right.sizes.back();
    const int64_t panels = DivideUp(columns, width);
    const int64_t matrices = right.count() / shape.depth / columns;
    ForEachTask(memory.threads, matrices * panels,
                1.0 * panels * (left.count() + right.count()),
                [&](int64_t task, int thread) {
                  RunPanel(memory, task / panels, task % panels * width,
                           memory.scratch(thread));
                });
  }

  View left, right;  // With the same batch.
  Address output;
  MatrixProduct shape;
};

}  // namespace

Symbol PlanMatmul(Builder& builder, Arguments arguments) {
  // Packing pays only if several rows use a panel, and it is mostly filled.
  constexpr int64_t kFewest = 4, kDeepest = 8192;
  const View *left = arguments[0].floats(), *right = arguments[1].floats();
  if (!left || !right || left->rank() < 3 || right->rank() < 3) return {};
  const auto batch = Broadcast({left->sizes.begin(), left->sizes.end() - 2},
                               {right->sizes.begin(), right->sizes.end() - 2});
  const int64_t rows = left->sizes.end()[-2], depth = left->sizes.back();
  const int64_t columns = right->sizes.back();
  if (!batch || right->sizes.end()[-2] != depth || depth > kDeepest ||
      std::min(rows, columns) < kFewest) {
    return {};
  }
  auto batched = [&](int64_t height, int64_t width) {
    Dims sizes = *batch;
    sizes.insert(sizes.end(), {height, width});
    return sizes;
  };
  const View dense_rows =
      left->strides.back() == 1
          ? *left
          : builder.Copy(*left, ContiguousStrides(left->sizes));
  View result = builder.New(batched(rows, columns));
  BatchedProduct product{*Expanded(dense_rows, batched(rows, depth)),
                         *Expanded(*right, batched(depth, columns)),
                         result.address,
                         {}};
  product.shape.AddSegment(0, depth);
  builder.Add({product,
               {dense_rows.address.buffer, right->address.buffer,
                result.address.buffer},
               depth * simd::PanelWidth()});
  return result;
}

Symbol PlanBmm(Builder& builder, Arguments arguments) {
  const View *left = arguments[0].floats(), *right = arguments[1].floats();
  const bool is_valid = left && right && left->rank() == 3 &&
                        right->rank() == 3 && left->sizes[0] == right->sizes[0];
  return is_valid ? PlanMatmul(builder, arguments) : Symbol();
}

}  // namespace wick::plan
