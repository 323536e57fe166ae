#include <numeric>

#include "ATen/ops/convolution.h"
#include "runtime/kernels/kernels.h"
#include "runtime/kernels/product_kernel.h"

namespace wick::runtime {
namespace {

using Dims = std::vector<int64_t>;

// Works channels-last, and leaves its result so: a chain of convolutions then
// needs no reordering, and LibTorch's operators take the result as it is.
class ConvolutionKernel final : public ProductKernel {
 public:
  ConvolutionKernel(Dims stride, Dims padding, Dims dilation, int64_t groups)
      : stride_(std::move(stride)),
        padding_(std::move(padding)),
        dilation_(std::move(dilation)),
        groups_(groups) {}

 private:
  at::Tensor Reference(const at::Tensor& input) const override {
    return at::convolution(
        input, weight(),
        bias().defined() ? std::optional(bias()) : std::nullopt, stride_,
        padding_, dilation_, /*transposed=*/false, Dims(stride_.size()),
        groups_);
  }

  std::optional<Problem> Pose(c10::IntArrayRef sizes) const override {
    const size_t rank = sizes.size();
    if (rank < 3 || rank > 5 || weight().dim() != rank ||
        stride_.size() != rank - 2 || padding_.size() != rank - 2 ||
        dilation_.size() != rank - 2 || groups_ < 1 ||
        weight().size(0) % groups_ != 0 ||
        sizes[1] != weight().size(1) * groups_) {
      return std::nullopt;
    }
    Problem problem;
    Dims& output = problem.output_sizes = {sizes[0], weight().size(0)};
    for (size_t d = 0; d + 2 < rank; ++d) {
      const int64_t reach = dilation_[d] * (weight().size(d + 2) - 1) + 1;
      const int64_t room = sizes[d + 2] + 2 * padding_[d] - reach;
      if (room < 0 || stride_[d] < 1 || dilation_[d] < 1 || padding_[d] < 0) {
        return std::nullopt;
      }
      output.push_back(room / stride_[d] + 1);
    }
    problem.order.resize(rank, 1);
    std::iota(problem.order.begin(), problem.order.end() - 1, 1);
    problem.order[0] = 0;

    using Tag = dnnl::memory::format_tag;
    constexpr auto kFloat = dnnl::memory::data_type::f32;
    constexpr Tag kChannelsLast[] = {Tag::nwc, Tag::nhwc, Tag::ndhwc};
    constexpr Tag kDense[] = {Tag::abc, Tag::abcd, Tag::abcde, Tag::abcdef};
    Dims filters = weight().sizes().vec();
    if (groups_ > 1) {
      filters[0] /= groups_;
      filters.insert(filters.begin(), groups_);
    }
    problem.input = Desc(sizes.vec(), kFloat, kChannelsLast[rank - 3]);
    problem.weight = Desc(filters, kFloat, kDense[filters.size() - 3]);
    problem.bias = Desc({weight().size(0)}, kFloat, Tag::a);
    problem.output = Desc(output, kFloat, kChannelsLast[rank - 3]);
    return problem;
  }

  dnnl::primitive_desc Describe(
      const Problem& problem, const Desc& packed_weight,
      const dnnl::primitive_attr& attributes) const override {
    Dims gaps = dilation_;
    for (int64_t& gap : gaps) --gap;
    return dnnl::convolution_forward::primitive_desc(
        Engine(), dnnl::prop_kind::forward_inference,
        dnnl::algorithm::convolution_direct, problem.input, packed_weight,
        problem.bias, problem.output, stride_, gaps, padding_, padding_,
        attributes,
        /*allow_empty=*/true);
  }

  Dims stride_;
  Dims padding_;
  Dims dilation_;
  int64_t groups_;
};

}  // namespace

absl::StatusOr<Operation> MakeConvolutionKernel(
    std::span<const Source> arguments) {
  for (const Source& setting : arguments.subspan(3, 4)) {
    if (setting.constant() == nullptr) {
      return absl::InvalidArgumentError("its geometry must be constant");
    }
  }
  auto dims = [&](size_t index) {
    return arguments[index].constant()->toIntVector();
  };
  return ProductKernel::MakeOperation(
      std::make_shared<ConvolutionKernel>(dims(3), dims(4), dims(5),
                                          arguments[6].constant()->toInt()),
      arguments);
}

}  // namespace wick::runtime
