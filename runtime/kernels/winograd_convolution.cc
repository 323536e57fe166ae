#include <algorithm>
#include <atomic>
#include <vector>

#include "runtime/kernels/images.h"
#include "runtime/plan/threads.h"
#include "runtime/simd/winograd.h"

namespace wick::plan {
namespace {

int64_t PointsOf(int size) { return int64_t{size + 2} * (size + 2); }
std::string_view LayoutOf(int size) {
  return size == 2 ? "winograd 2" : "winograd 4";
}
int64_t TilesOf(const Convolution& convolution, int size) {
  return convolution.images() * DivideUp(convolution.y.output, size) *
         DivideUp(convolution.x.output, size);
}
// Those of one point.
int64_t WeightsOf(const Convolution& convolution) {
  return convolution.channels() *
         RoundUp(convolution.filters(), simd::PanelWidth());
}

// Size 1 stands for the direct form. With few tiles, fetching the weights takes
// longer than using them.
double CyclesOf(const Convolution& convolution, int size) {
  constexpr double kBytesPerCycle = 4;
  const double products_per_cycle =
      std::max<int64_t>(16, simd::PanelWidth() / 2);
  const double points = PointsOf(size), tiles = TilesOf(convolution, size);
  const double transforms =
      size == 1 ? 0 : tiles * (convolution.channels() + convolution.filters());
  return points * (transforms + WeightsOf(convolution) *
                                    std::max(tiles / products_per_cycle,
                                             sizeof(float) / kBytesPerCycle));
}

const void* PackPoints(PackedWeights& packed, const Convolution& convolution,
                       int size) {
  const WeightView& weight = convolution.weight;
  const Dims& strides = weight.view.strides;
  const int64_t width = simd::PanelWidth(), channels = convolution.channels();
  const int64_t point_stride = WeightsOf(convolution);
  auto fill = [&](void* memory) {
    ForEachPanel(weight, [&](int64_t first, int64_t count) {
      std::vector<float> filters(9 * count);
      for (int64_t c = 0; c < channels; ++c) {
        const float* from =
            weight.elements<float>() + first * strides[0] + c * strides[1];
        for (int64_t tap = 0; tap < 9; ++tap) {
          for (int64_t f = 0; f < count; ++f) {
            filters[tap * count + f] =
                from[f * strides[0] + tap / 3 * strides[2] +
                     tap % 3 * strides[3]];
          }
        }
        simd::FiltersToPoints(
            size, filters.data(), count,
            static_cast<float*>(memory) + first * channels + c * width,
            point_stride);
      }
    });
  };
  return packed.Get(weight, LayoutOf(size),
                    PointsOf(size) * point_stride * sizeof(float), fill);
}

// Works through the tiles in rounds, whose points stay in the last cache.
struct Winograd {
  void operator()(const Memory& memory) const {
    const int64_t tiles = TilesOf(convolution, size);
    const simd::Slide &y = convolution.y, &x = convolution.x;
    const int64_t across = DivideUp(x.output, size),
                  down = DivideUp(y.output, size);
    const int64_t channels = convolution.channels(),
                  filters = convolution.filters();
    const Ending& ending = convolution.ending;
    float* inputs = memory.floats(points);
    float* sums = inputs + product.count * product.input_stride;
    std::atomic<bool> is_finite = true;
    for (int64_t first = 0; first < tiles; first += round) {
      MatrixProduct products = product;
      const int64_t count = products.row_counts[2] =
          std::min(round, tiles - first);
      auto for_each_tile = [&](int64_t width, auto transform) {
        ForEachTask(memory.threads, count, 0.5 * count * product.count * width,
                    [&](int64_t row, int /*thread*/) {
                      const int64_t tile = first + row;
                      transform(row, tile / across / down,
                                tile / across % down * size,
                                tile % across * size);
                    });
      };
      for_each_tile(
          channels, [&](int64_t row, int64_t image, int64_t top, int64_t left) {
            simd::InputToPoints(
                {size, top - y.padding, left - x.padding, y.input, x.input,
                 channels, inputs + row * channels, product.input_stride},
                memory.floats(convolution.input.address) +
                    image * y.input * x.input * channels);
          });
      products.Run(memory.threads, inputs, sums, {});
      for_each_tile(filters, [&](int64_t row, int64_t image, int64_t top,
                                 int64_t left) {
        const int64_t offset = image * y.output * x.output * filters;
        if (!simd::PointsToOutput({size, top, left, y.output, x.output, filters,
                                   sums + row * filters, product.output_stride},
                                  ending.In(memory).From(offset, 0),
                                  memory.floats(ending.output) + offset)) {
          is_finite = false;
        }
      });
    }
    if (!is_finite) RunDirectly(memory);
  }

  // Puts each NaN and infinity where eager does.
  void RunDirectly(const Memory& memory) const {
    const simd::Slide &y = convolution.y, &x = convolution.x;
    const Dims sizes = {convolution.images(), convolution.channels(),
                        y.input + 2 * y.padding, x.input + 2 * x.padding};
    const Dims strides = ChannelsLastStrides(sizes);
    std::vector<float> padded(sizes[0] * strides[0]);
    const int64_t length = x.input * sizes[1];
    for (int64_t line = 0; line < sizes[0] * y.input; ++line) {
      std::copy_n(memory.floats(convolution.input.address) + line * length,
                  length,
                  &padded[line / y.input * strides[0] +
                          (line % y.input + y.padding) * strides[2] +
                          x.padding * strides[3]]);
    }
    DirectProduct(*packed, convolution, strides)
        .Run(memory.threads, padded.data(),
             memory.floats(convolution.ending.output),
             convolution.ending.In(memory));
  }

  Convolution convolution;
  PackedWeights* packed;
  int size;
  int64_t round;
  MatrixProduct product;
  Address points;
};

// 1 for the direct form.
int ChooseSize(PackedWeights& packed, const Convolution& convolution) {
  // Another layout takes memory, so it must be clearly faster.
  constexpr double kPenaltyForPacking = 1.2;
  int best = 1;
  double least = CyclesOf(convolution, 1);
  for (int size : {2, 4}) {
    const double cycles =
        CyclesOf(convolution, size) *
        (packed.Has(convolution.weight, LayoutOf(size)) ? 1
                                                        : kPenaltyForPacking);
    if (cycles >= least) continue;
    best = size;
    least = cycles;
  }
  const bool has_room = best == 1 ||
                        packed.Has(convolution.weight, LayoutOf(best)) ||
                        packed.MayGrow((PointsOf(best) - 9) *
                                       WeightsOf(convolution) * sizeof(float));
  if (has_room) return best;
  return packed.Has(convolution.weight, LayoutOf(2)) ? 2 : 1;
}

}  // namespace

bool TryWinograd(Builder& builder, const Convolution& convolution) {
  for (const simd::Slide& slide : {convolution.y, convolution.x}) {
    if (slide.taps != 3 || slide.stride != 1 || slide.dilation != 1)
      return false;
  }
  constexpr int64_t kFewestChannels = 32;
  const int64_t channels = convolution.channels(),
                filters = convolution.filters();
  if (std::min(channels, filters) < kFewestChannels) return false;
  const int size = ChooseSize(builder.packed(), convolution);
  if (size == 1) return false;

  constexpr int64_t kRoundFloats = int64_t{1} << 20;
  const int64_t tiles = TilesOf(convolution, size), points = PointsOf(size);
  const int64_t most =
      std::max<int64_t>(kRoundFloats / points / (channels + filters), 48);
  const int64_t round = DivideUp(tiles, DivideUp(tiles, most));
  MatrixProduct product;
  product.row_strides[2] = channels;
  product.AddSegment(0, channels);
  product.columns = filters;
  product.panels = PackPoints(builder.packed(), convolution, size);
  product.count = points;
  // An odd number of cache lines keeps a tile's points in different sets.
  product.input_stride = RoundUp(round * channels, 32) + 16;
  product.output_stride = RoundUp(round * filters, 32) + 16;
  Winograd winograd{
      convolution,
      &builder.packed(),
      size,
      round,
      product,
      builder.New({points, product.input_stride + product.output_stride})
          .address};
  View& input = winograd.convolution.input;
  input = builder.WithStrides(input, ChannelsLastStrides(input.sizes));
  Step step = convolution.ending.MakeStep(input.address.buffer, winograd);
  step.buffers.push_back(winograd.points.buffer);
  builder.Add(std::move(step));
  return true;
}

}  // namespace wick::plan
