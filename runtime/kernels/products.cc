#include "runtime/kernels/products.h"

#include <algorithm>
#include <vector>

#include "runtime/plan/threads.h"

namespace wick::plan {
namespace {

template <typename Element>
void FillPanels(const WeightView& weight, Element* panels) {
  const View& view = weight.view;
  std::vector<int64_t> offsets = {0};
  for (int64_t d = view.rank() - 1; d > 0; --d) {
    const size_t inner = offsets.size();
    for (size_t i = inner; i < inner * view.sizes[d]; ++i) {
      offsets.push_back(offsets[i - inner] + view.strides[d]);
    }
  }
  const int64_t width = simd::PanelWidth(), depth = std::ssize(offsets);
  ForEachPanel(weight, [&](int64_t first, int64_t count) {
    // Short stretches keep both what is read and what is written in the cache.
    constexpr int64_t kStretch = 64;
    for (int64_t start = 0; start < depth; start += kStretch) {
      for (int64_t column = 0; column < count; ++column) {
        const Element* from =
            weight.elements<Element>() + (first + column) * view.strides[0];
        Element* to = panels + first * depth + column;
        for (int64_t k = start; k < std::min(start + kStretch, depth); ++k) {
          to[k * width] = from[offsets[k]];
        }
      }
    }
  });
}

}  // namespace

void ForEachPanel(const WeightView& weight,
                  absl::FunctionRef<void(int64_t, int64_t)> pack) {
  constexpr int64_t kSlabElements = int64_t{2} << 20;
  const View& view = weight.view;
  const int64_t width = simd::PanelWidth(), columns = view.sizes[0];
  const int64_t depth = view.count() / columns;
  const int64_t slab = RoundUp(DivideUp(kSlabElements, depth), width);
  for (int64_t start = 0; start < columns; start += slab) {
    const int64_t length = std::min(slab, columns - start);
    ForEachTask(AvailableThreads(), DivideUp(length, width),
                2.0 * length * depth, [&](int64_t panel, int /*thread*/) {
                  const int64_t first = start + panel * width;
                  pack(first, std::min(width, columns - first));
                });
    if (length == columns || view.strides[0] < depth) continue;
    WeightView{weight.elements<char>() +
                   start * view.strides[0] * ir::ByteWidthOf(view.dtype),
               Narrowed(view, 0, start, length)}
        .ReleaseIfMapped();
  }
}

const void* PackPanels(PackedWeights& packed, const WeightView& weight) {
  const View& view = weight.view;
  const int64_t count =
      view.count() / view.sizes[0] * RoundUp(view.sizes[0], simd::PanelWidth());
  return packed.Get(weight, "panels", count * ir::ByteWidthOf(view.dtype),
                    [&](void* panels) {
                      if (view.is_float()) {
                        FillPanels(weight, static_cast<float*>(panels));
                      } else {
                        FillPanels(weight, static_cast<uint16_t*>(panels));
                      }
                    });
}

void ForEachBlock(int threads, int64_t count, int64_t rows, int64_t columns,
                  int64_t column_bytes,
                  absl::FunctionRef<void(int64_t, const Block&)> run) {
  constexpr int64_t kTileRows = 6;
  constexpr int64_t kCachedBytes = int64_t{256} << 10;
  constexpr double kTaskCycles = 30'000;
  const int64_t width = simd::PanelWidth(), panels = DivideUp(columns, width);
  // Weights that stay in the cache meet a few rows at a time, so that the
  // output is written in order. Others meet many, to be fetched seldom.
  const bool is_cached = count * columns * column_bytes <= kCachedBytes;
  const int64_t most_rows = is_cached ? 4 * kTileRows : kMostBlockRows;
  const int64_t block_rows =
      RoundUp(DivideUp(rows, DivideUp(rows, most_rows)), kTileRows);
  const int64_t row_blocks = DivideUp(rows, block_rows);
  // Fetching a weight costs as much as using it for several rows.
  const double panel_cycles =
      (std::min(rows, block_rows) + (is_cached ? 0 : 8)) *
      (column_bytes / 4.0 + 8);
  const int64_t block_panels =
      is_cached && row_blocks / 4 >= threads
          ? panels
          : DivideUp(panels, DivideUp(panels, 1 + kTaskCycles / panel_cycles));
  const int64_t column_blocks = DivideUp(panels, block_panels);
  ForEachTask(threads, count * row_blocks * column_blocks,
              panel_cycles * count * row_blocks * panels,
              [&](int64_t task, int /*thread*/) {
                const int64_t column =
                    task % column_blocks * block_panels * width;
                task /= column_blocks;
                const int64_t row = task % row_blocks * block_rows;
                run(task / row_blocks,
                    {row, std::min(block_rows, rows - row), column,
                     std::min(block_panels * width, columns - column)});
              });
}

void MatrixProduct::AddSegment(int64_t offset, int64_t length) {
  depth += length;
  if (!segments.empty() &&
      segments.back().offset + segments.back().length == offset) {
    offset = segments.back().offset;
    length += segments.back().length;
    segments.pop_back();
  }
  const int64_t part =
      DivideUp(length, DivideUp(length, simd::LongestSegment()));
  for (int64_t start = 0; start < length; start += part) {
    segments.push_back({offset + start, std::min(part, length - start)});
  }
}

void MatrixProduct::Run(int threads, const float* input, float* output,
                        const simd::Epilogue& epilogue) const {
  const int64_t column_bytes = depth * (is_bfloat16 ? 2 : 4);
  const int64_t panel_columns = RoundUp(columns, simd::PanelWidth());
  auto run = [&](int64_t index, const Block& block) {
    int64_t offsets[kMostBlockRows];
    int64_t pixel = block.row % row_counts[2], line = block.row / row_counts[2];
    for (int64_t row = 0; row < block.rows; pixel = 0, ++line) {
      const int64_t start = line / row_counts[1] * row_strides[0] +
                            line % row_counts[1] * row_strides[1];
      while (pixel < row_counts[2] && row < block.rows) {
        offsets[row++] = start + pixel++ * row_strides[2];
      }
    }
    const int64_t offset =
        index * output_stride + block.row * columns + block.column;
    simd::Multiply(simd::Product{
        .input = input + index * input_stride,
        .row_offsets = {offsets, static_cast<size_t>(block.rows)},
        .segments = segments,
        .panels = static_cast<const char*>(panels) +
                  (index * panel_columns + block.column) * column_bytes,
        .is_bfloat16 = is_bfloat16,
        .columns = block.columns,
        .output = output + offset,
        .output_stride = columns,
        .epilogue = epilogue.From(offset, block.column)});
  };
  ForEachBlock(threads, count, row_counts[0] * row_counts[1] * row_counts[2],
               columns, column_bytes, run);
}

}  // namespace wick::plan
