#include "runtime/kernels/images.h"
#include "runtime/kernels/rules.h"

namespace wick::plan {

Symbol PlanConvolution(Builder& builder, Arguments arguments) {
  const View* input = arguments[0].floats();
  std::optional<WeightView> weight = builder.WeightOf(arguments[1].floats());
  const Dims stride = arguments[3].dims(), padding = arguments[4].dims(),
             dilation = arguments[5].dims();
  const int64_t groups = arguments[6].integer(), slides = std::ssize(stride);
  if (!input || !weight || slides < 1 || slides > 2 ||
      input->rank() != slides + 2 || weight->view.rank() != slides + 2 ||
      padding.size() != slides || dilation.size() != slides) {
    return {};
  }
  const Dims filters = weight->view.sizes;
  // The channels fill the vectors, so a few are better left to oneDNN.
  constexpr int64_t kFewestGroups = 8;
  const bool is_depthwise =
      groups >= kFewestGroups && filters[0] == groups && filters[1] == 1;
  if (!(groups == 1 || is_depthwise) ||
      input->sizes[1] != filters[1] * groups) {
    return {};
  }
  simd::Slide axes[2];
  Dims sizes = {input->sizes[0], filters[0]};
  for (int64_t d = 0; d < slides; ++d) {
    const auto slide = SlideOf(input->sizes[d + 2], filters[d + 2], stride[d],
                               padding[d], dilation[d]);
    if (!slide) return {};
    axes[d + 2 - slides] = *slide;
    sizes.push_back(slide->output);
  }
  // A sequence is an image of one line.
  if (slides == 1) weight->view = Unsqueezed(weight->view, 2);
  auto add_product = [&](const Ending& ending) {
    const Convolution convolution{slides == 1 ? Unsqueezed(*input, 2) : *input,
                                  *weight, axes[0], axes[1], ending};
    if (is_depthwise) {
      AddDepthwise(builder, convolution);
    } else if (!TryWinograd(builder, convolution)) {
      AddDirect(builder, convolution);
    }
    return true;
  };
  return PlanEnding(builder, builder.New(sizes, ChannelsLastStrides(sizes)),
                    filters[0], arguments[2], arguments.subspan(7, 2),
                    add_product);
}

}  // namespace wick::plan
