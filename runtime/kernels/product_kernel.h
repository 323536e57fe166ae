#ifndef WICK_RUNTIME_KERNELS_PRODUCT_KERNEL_H_
#define WICK_RUNTIME_KERNELS_PRODUCT_KERNEL_H_

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "ATen/core/Tensor.h"
#include "absl/status/statusor.h"
#include "oneapi/dnnl/dnnl.hpp"
#include "runtime/kernels/activation.h"
#include "runtime/operation.h"
#include "runtime/source.h"

namespace wick::runtime {

// Computes activation(product(input, weight) + bias + residual) with oneDNN. It
// keeps the packed weights, and a plan for each of the latest input shapes.
// A subclass says what the product is.
class ProductKernel {
 public:
  virtual ~ProductKernel() = default;

  // `arguments` are those of the operator: input, weight, bias, any others,
  // residual and activation.
  static absl::StatusOr<Operation> MakeOperation(
      std::shared_ptr<ProductKernel> kernel, std::span<const Source> arguments);

 protected:
  using Desc = dnnl::memory::desc;

  // The product on one input shape, as oneDNN and as LibTorch see it.
  struct Problem {
    Desc input;
    Desc weight;
    Desc bias;
    Desc output;
    std::vector<int64_t> output_sizes;
    // The dimensions of the input and of the output, from the slowest in memory
    // to the fastest.
    std::vector<int64_t> order;
  };

  static const dnnl::engine& Engine();
  const at::Tensor& weight() const { return weight_; }
  const at::Tensor& bias() const { return bias_; }

  // LibTorch's product and bias. It takes every input that the plans do not,
  // and so also words the errors.
  virtual at::Tensor Reference(const at::Tensor& input) const = 0;
  // Null if oneDNN should not be given an input of these sizes.
  virtual std::optional<Problem> Pose(c10::IntArrayRef sizes) const = 0;
  // Empty if oneDNN has no such primitive.
  virtual dnnl::primitive_desc Describe(
      const Problem& problem, const Desc& packed_weight,
      const dnnl::primitive_attr& attributes) const = 0;

 private:
  struct Plan;
  struct Packed {
    Desc layout;
    at::Tensor bytes;
  };

  at::Tensor Run(const at::Tensor& input, const at::Tensor& residual);
  at::Tensor Finish(at::Tensor product, const at::Tensor& residual) const;
  std::shared_ptr<const Plan> PlanFor(c10::IntArrayRef sizes,
                                      const at::Tensor& residual);
  void Build(Plan& plan, const at::Tensor& residual);
  Packed Pack(const Desc& plain, const Desc& layout);

  at::Tensor weight_;
  at::Tensor bias_;  // May be undefined.
  const Activation* activation_ = nullptr;

  std::mutex mutex_;
  std::list<std::shared_ptr<const Plan>> plans_;  // The latest first.
  std::vector<Packed> packed_;
};

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_KERNELS_PRODUCT_KERNEL_H_
