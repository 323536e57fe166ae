#include <algorithm>

#include "runtime/kernels/images.h"
#include "runtime/kernels/rules.h"
#include "runtime/plan/threads.h"

namespace wick::plan {
namespace {

// Pools if it has no weights.
void AddWindows(Builder& builder, const View& images, const simd::Slide& y,
                const simd::Slide& x, const float* weights,
                const Ending& ending) {
  const Address input =
      builder.WithStrides(images, ChannelsLastStrides(images.sizes)).address;
  const int64_t channels = images.sizes[1], lines = images.sizes[0] * y.output;
  // An image of one line, as a sequence is, is shared out in parts.
  const int64_t length =
      y.output == 1 ? std::min<int64_t>(x.output, 56) : x.output;
  const int64_t parts = DivideUp(x.output, length);
  auto run = [=](const Memory& memory) {
    const double cycles = 0.125 * lines * x.output * channels * y.taps * x.taps;
    ForEachTask(memory.threads, lines * parts, cycles,
                [&](int64_t task, int /*thread*/) {
                  const int64_t image = task / parts / y.output,
                                line = task / parts % y.output;
                  const int64_t first = task % parts * length;
                  const int64_t offset =
                      (image * y.output * x.output + first) * channels;
                  simd::Window window{y, x, channels,
                                      memory.floats(input) +
                                          image * y.input * x.input * channels,
                                      memory.floats(ending.output) + offset};
                  window.x.output = std::min(length, x.output - first);
                  window.x.padding -= first * x.stride;
                  if (weights == nullptr)
                    return simd::PoolMaximum(window, line);
                  simd::ConvolveDepthwise(window, line, weights,
                                          ending.In(memory).From(offset, 0));
                });
  };
  builder.Add(ending.MakeStep(input.buffer, run));
}

}  // namespace

std::optional<simd::Slide> SlideOf(int64_t input, int64_t taps, int64_t stride,
                                   int64_t padding, int64_t dilation) {
  constexpr int64_t kLargestSetting = int64_t{1} << 20;
  if (std::min({taps, stride, padding + 1, dilation}) < 1 ||
      std::max({taps, stride, padding, dilation}) > kLargestSetting) {
    return std::nullopt;
  }
  const int64_t room = input + 2 * padding - dilation * (taps - 1) - 1;
  if (room < 0) return std::nullopt;
  return simd::Slide{input, room / stride + 1, taps, stride, padding, dilation};
}

void AddDepthwise(Builder& builder, const Convolution& convolution) {
  const WeightView& weight = convolution.weight;
  const View view = Permuted(weight.view, {1, 2, 3, 0});
  auto fill = [&](void* memory) {
    auto* to = static_cast<float*>(memory);
    for (int64_t y = 0; y < view.sizes[1]; ++y) {
      for (int64_t x = 0; x < view.sizes[2]; ++x) {
        const float* tap = weight.elements<float>() + y * view.strides[1] +
                           x * view.strides[2];
        for (int64_t c = 0; c < view.sizes[3]; ++c)
          *to++ = tap[c * view.strides[3]];
      }
    }
  };
  const void* taps =
      builder.packed().Get(weight, "taps", view.count() * sizeof(float), fill);
  AddWindows(builder, convolution.input, convolution.y, convolution.x,
             static_cast<const float*>(taps), convolution.ending);
}

Symbol PlanMaxPool(Builder& builder, Arguments arguments) {
  const View* input = arguments[0].floats();
  if (!input || SuggestedFormat(*input) != ir::Format::kChannelsLast) return {};
  Dims settings[4];  // The taps, stride, padding and dilation.
  for (int i = 0; i < 4; ++i) {
    settings[i] = arguments[i + 1].dims();
    if (i == 1 && settings[i].empty()) settings[i] = settings[0];
    if (settings[i].size() == 1) settings[i].push_back(settings[i][0]);
    if (settings[i].size() != 2) return {};
  }
  simd::Slide axes[2];
  Dims sizes = input->sizes;
  for (int d = 0; d < 2; ++d) {
    const auto slide = SlideOf(sizes[d + 2], settings[0][d], settings[1][d],
                               settings[2][d], settings[3][d]);
    if (!slide || slide->padding > slide->taps / 2 || slide->dilation > 1)
      return {};
    simd::Slide& axis = axes[d] = *slide;
    // In `ceil_mode`, a last window may hang over, if it starts in the image.
    const int64_t covered = (axis.output - 1) * axis.stride + axis.taps;
    axis.output += arguments[5].flag() &&
                   covered < axis.input + 2 * axis.padding &&
                   axis.output * axis.stride < axis.input + axis.padding;
    sizes[d + 2] = axis.output;
  }
  View result = builder.New(sizes, ChannelsLastStrides(sizes));
  AddWindows(builder, *input, axes[0], axes[1], nullptr,
             {.output = result.address});
  return result;
}

}  // namespace wick::plan
