#include <algorithm>
#include <cstdlib>

#include "runtime/kernels/ending.h"
#include "runtime/kernels/products.h"
#include "runtime/kernels/rules.h"
#include "runtime/plan/threads.h"
#include "runtime/simd/integer_product.h"

namespace wick::plan {
namespace {

void AddFloatProduct(Builder& builder, const View& rows,
                     const WeightView& weight, const Ending& ending) {
  MatrixProduct product;
  product.row_counts[2] = rows.sizes[0];
  product.row_strides[2] = rows.strides[0];
  product.AddSegment(0, rows.sizes[1]);
  product.columns = weight.view.sizes[0];
  product.panels = PackPanels(builder.packed(), weight);
  product.is_bfloat16 = !weight.view.is_float();
  builder.Add(ending.MakeStep(
      rows.address.buffer,
      [product, input = rows.address, ending](const Memory& memory) {
        product.Run(memory.threads, memory.floats(input),
                    memory.floats(ending.output), ending.In(memory));
      }));
}

// For each column: the sum of its weights. Then whether any pair of them is too
// large for the kernel.
const int32_t* SumsOf(PackedWeights& packed, const WeightView& weight,
                      int64_t padded_columns) {
  const View& view = weight.view;
  auto fill = [&](void* memory) {
    auto* sums = static_cast<int32_t*>(memory);
    for (int64_t column = 0; column < view.sizes[0]; ++column) {
      const int8_t* row = weight.elements<int8_t>() + column * view.strides[0];
      for (int64_t k = 0; k < view.sizes[1]; k += 2) {
        const int pair = row[k] + (k + 1 < view.sizes[1] ? row[k + 1] : 0);
        sums[column] += pair;
        sums[padded_columns] |= std::abs(pair) > simd::kLargestPair;
      }
    }
  };
  return static_cast<const int32_t*>(
      packed.Get(weight, "sums", (padded_columns + 1) * sizeof(int32_t), fill));
}

std::optional<simd::IntegerProduct> PackIntegers(PackedWeights& packed,
                                                 const WeightView& weight,
                                                 const WeightView& scales) {
  const View& view = weight.view;
  const int64_t columns = view.sizes[0], depth = view.sizes[1];
  if (!view.IsContiguous() || depth > simd::kLargestIntegerDepth ||
      scales.view.sizes != Dims{columns} || !scales.view.IsContiguous()) {
    return std::nullopt;
  }
  const int64_t width = simd::PanelWidth(), padded = RoundUp(columns, width);
  simd::IntegerProduct product;
  product.quads = DivideUp(depth, 4);
  product.column_sums = SumsOf(packed, weight, padded);
  if (product.column_sums[padded] != 0) return std::nullopt;
  product.column_scales = static_cast<const float*>(
      packed.Get(scales, "padded", padded * sizeof(float), [&](void* memory) {
        std::copy_n(scales.elements<float>(), columns,
                    static_cast<float*>(memory));
      }));
  auto fill = [&](void* memory) {
    ForEachPanel(weight, [&](int64_t first, int64_t count) {
      int8_t* panel = static_cast<int8_t*>(memory) + first * product.quads * 4;
      for (int64_t column = 0; column < count; ++column) {
        const int8_t* row =
            weight.elements<int8_t>() + (first + column) * depth;
        for (int64_t k = 0; k < depth; ++k) {
          panel[(k / 4 * width + column) * 4 + k % 4] = row[k];
        }
      }
    });
  };
  product.panels = static_cast<const int8_t*>(
      packed.Get(weight, "quads", padded * product.quads * 4, fill));
  return product;
}

// Rounds each row of the input on a scale of its own, and multiplies integers.
void AddIntegerProduct(Builder& builder, const View& rows, int64_t columns,
                       const simd::IntegerProduct& packed,
                       const Ending& ending) {
  const int64_t count = rows.sizes[0], length = packed.quads * 4;
  static_assert(sizeof(simd::RowScale) == 2 * sizeof(float));
  const Address rounded = builder.New({count, packed.quads + 2}).address;
  auto run = [=](const Memory& memory) {
    auto* scales = reinterpret_cast<simd::RowScale*>(memory.floats(rounded));
    auto* bytes = reinterpret_cast<uint8_t*>(scales + count);
    constexpr int64_t kRowsPerTask = 8;
    ForEachTask(memory.threads, DivideUp(count, kRowsPerTask),
                0.75 * rows.count(), [&](int64_t task, int /*thread*/) {
                  for (int64_t row = task * kRowsPerTask;
                       row < std::min(count, (task + 1) * kRowsPerTask);
                       ++row) {
                    scales[row] = simd::QuantizeRow(
                        memory.floats(rows.address) + row * rows.strides[0],
                        rows.sizes[1], bytes + row * length);
                  }
                });
    ForEachBlock(memory.threads, 1, count, columns, length,
                 [&](int64_t /*index*/, const Block& block) {
                   const int64_t offset = block.row * columns + block.column;
                   simd::IntegerProduct product = packed;
                   product.input = bytes + block.row * length;
                   product.row_scales = scales + block.row;
                   product.rows = block.rows;
                   product.panels += block.column * length;
                   product.column_scales += block.column;
                   product.column_sums += block.column;
                   product.columns = block.columns;
                   product.output = memory.floats(ending.output) + offset;
                   product.output_stride = columns;
                   product.epilogue =
                       ending.In(memory).From(offset, block.column);
                   simd::Multiply(product);
                 });
  };
  Step step = ending.MakeStep(rows.address.buffer, run);
  step.buffers.push_back(rounded.buffer);
  builder.Add(std::move(step));
}

}  // namespace

Symbol PlanLinear(Builder& builder, Arguments arguments) {
  const View* input = arguments[0].floats();
  const std::optional<WeightView> weight =
      builder.WeightOf(arguments[1].tensor());
  if (!input || !weight || input->rank() < 1 || weight->view.rank() != 2 ||
      input->sizes.back() != weight->view.sizes[1]) {
    return {};
  }
  const int64_t columns = weight->view.sizes[0], depth = weight->view.sizes[1];
  // A panel would be nearly empty, and take many times the weight's memory.
  if (columns < 4 && input->count() > 16'384 && weight->view.is_float())
    return {};
  const Dims flat = {input->count() / depth, depth};
  std::optional<View> rows = Viewed(*input, flat);
  if (!rows || (rows->strides[1] != 1 && depth > 1)) {
    rows = Viewed(builder.Copy(*input, ContiguousStrides(input->sizes)), flat);
  }
  Dims sizes = input->sizes;
  sizes.back() = columns;
  auto add_product = [&](const Ending& ending) {
    const ir::DType dtype = weight->view.dtype;
    if (dtype == ir::DType::kF32 || dtype == ir::DType::kBF16) {
      AddFloatProduct(builder, *rows, *weight, ending);
      return true;
    }
    const auto scales = builder.WeightOf(arguments[5].floats());
    const auto packed = dtype == ir::DType::kI8 && scales
                            ? PackIntegers(builder.packed(), *weight, *scales)
                            : std::nullopt;
    if (packed) AddIntegerProduct(builder, *rows, columns, *packed, ending);
    return packed.has_value();
  };
  return PlanEnding(builder, builder.New(sizes), columns, arguments[2],
                    arguments.subspan(3, 2), add_product);
}

}  // namespace wick::plan
