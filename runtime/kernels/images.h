#ifndef WICK_RUNTIME_KERNELS_IMAGES_H_
#define WICK_RUNTIME_KERNELS_IMAGES_H_

#include <optional>

#include "runtime/kernels/ending.h"
#include "runtime/kernels/products.h"
#include "runtime/simd/window.h"

// The ways to slide a window over images. All write channels-last.
namespace wick::plan {

// Null if the window does not fit, or a setting is invalid.
std::optional<simd::Slide> SlideOf(int64_t input, int64_t taps, int64_t stride,
                                   int64_t padding, int64_t dilation);

struct Convolution {
  int64_t images() const { return input.sizes[0]; }
  int64_t channels() const { return input.sizes[1]; }
  int64_t filters() const { return weight.view.sizes[0]; }

  View input;         // [image, channel, y, x], with any strides.
  WeightView weight;  // [filter, channel, y, x]
  simd::Slide y;
  simd::Slide x;
  Ending ending;
};

// With one filter for each channel.
void AddDepthwise(Builder& builder, const Convolution& convolution);

// As one matrix product, whose rows are read from the image where they lie.
void AddDirect(Builder& builder, const Convolution& convolution);
// That product, for an image that has its padding and these strides.
MatrixProduct DirectProduct(PackedWeights& packed,
                            const Convolution& convolution,
                            const Dims& strides);

// Returns false if Winograd's form does not apply, or would be slower.
bool TryWinograd(Builder& builder, const Convolution& convolution);

}  // namespace wick::plan

#endif  // WICK_RUNTIME_KERNELS_IMAGES_H_
