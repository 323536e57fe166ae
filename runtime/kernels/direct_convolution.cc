#include "runtime/kernels/images.h"

namespace wick::plan {
namespace {

View Padded(Builder& builder, const Convolution& convolution) {
  const View& input = convolution.input;
  const int64_t paddings[] = {convolution.y.padding, convolution.x.padding};
  Dims sizes = input.sizes;
  for (int d = 0; d < 2; ++d) sizes[d + 2] += 2 * paddings[d];
  if (sizes == input.sizes && input.strides[1] == 1) return input;
  View padded = builder.New(sizes, ChannelsLastStrides(sizes));
  const View lines = Narrowed(padded, 2, paddings[0], input.sizes[2]);
  builder.Compute(simd::Function::kCopy,
                  Narrowed(lines, 3, paddings[1], input.sizes[3]), {input});
  for (int d = 0; d < 2; ++d) {
    for (int64_t start : {int64_t{0}, sizes[d + 2] - paddings[d]}) {
      if (paddings[d] == 0) continue;
      builder.Compute(
          simd::Function::kCopy,
          Narrowed(d == 0 ? padded : lines, d + 2, start, paddings[d]), {0.0});
    }
  }
  return padded;
}

}  // namespace

MatrixProduct DirectProduct(PackedWeights& packed,
                            const Convolution& convolution,
                            const Dims& strides) {
  const simd::Slide &y = convolution.y, &x = convolution.x;
  MatrixProduct product;
  product.row_counts = {convolution.images(), y.output, x.output};
  product.row_strides = {strides[0], y.stride * strides[2],
                         x.stride * strides[3]};
  for (int64_t line = 0; line < y.taps; ++line) {
    for (int64_t tap = 0; tap < x.taps; ++tap) {
      product.AddSegment(
          line * y.dilation * strides[2] + tap * x.dilation * strides[3],
          convolution.channels());
    }
  }
  product.columns = convolution.filters();
  product.panels =
      PackPanels(packed, {convolution.weight.data,
                          Permuted(convolution.weight.view, {0, 2, 3, 1})});
  return product;
}

void AddDirect(Builder& builder, const Convolution& convolution) {
  const View padded = Padded(builder, convolution);
  builder.Add(convolution.ending.MakeStep(
      padded.address.buffer,
      [product = DirectProduct(builder.packed(), convolution, padded.strides),
       input = padded.address,
       ending = convolution.ending](const Memory& memory) {
        product.Run(memory.threads, memory.floats(input),
                    memory.floats(ending.output), ending.In(memory));
      }));
}

}  // namespace wick::plan
