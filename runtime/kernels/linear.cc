#include <numeric>

#include "ATen/ops/linear.h"
#include "c10/util/accumulate.h"
#include "runtime/kernels/kernels.h"
#include "runtime/kernels/product_kernel.h"

namespace wick::runtime {
namespace {

class LinearKernel final : public ProductKernel {
  at::Tensor Reference(const at::Tensor& input) const override {
    return at::linear(input, weight(),
                      bias().defined() ? std::optional(bias()) : std::nullopt);
  }

  std::optional<Problem> Pose(c10::IntArrayRef sizes) const override {
    if (weight().dim() != 2 || sizes.empty() ||
        sizes.back() != weight().size(1)) {
      return std::nullopt;
    }
    using Tag = dnnl::memory::format_tag;
    constexpr auto kFloat = dnnl::memory::data_type::f32;
    const int64_t depth = weight().size(1), columns = weight().size(0);
    const int64_t rows = c10::multiply_integers(sizes) / depth;
    Problem problem{Desc({rows, depth}, kFloat, Tag::ab),
                    Desc({depth, columns}, kFloat, Tag::ba),
                    Desc({1, columns}, kFloat, Tag::ab),
                    Desc({rows, columns}, kFloat, Tag::ab),
                    sizes.vec(),
                    std::vector<int64_t>(sizes.size())};
    problem.output_sizes.back() = columns;
    std::iota(problem.order.begin(), problem.order.end(), 0);
    return problem;
  }

  dnnl::primitive_desc Describe(
      const Problem& problem, const Desc& packed_weight,
      const dnnl::primitive_attr& attributes) const override {
    return dnnl::matmul::primitive_desc(Engine(), problem.input, packed_weight,
                                        problem.bias, problem.output,
                                        attributes,
                                        /*allow_empty=*/true);
  }
};

}  // namespace

absl::StatusOr<Operation> MakeLinearKernel(std::span<const Source> arguments) {
  return ProductKernel::MakeOperation(std::make_shared<LinearKernel>(),
                                      arguments);
}

}  // namespace wick::runtime
