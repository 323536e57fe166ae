#include "runtime/kernels/activation.h"

#include "ATen/ops/gelu.h"
#include "ATen/ops/hardsigmoid.h"
#include "ATen/ops/hardswish.h"
#include "ATen/ops/hardtanh.h"
#include "ATen/ops/silu.h"
#include "absl/strings/str_cat.h"

namespace wick::runtime {
namespace {

using enum dnnl::algorithm;
using Fused = Activation::Fused;

constexpr Activation kActivations[] = {
    {"none", [](at::Tensor&) {}, std::nullopt},
    // oneDNN's relu turns NaN into zero. Its elu with no slope keeps it, but
    // gives -0.0.
    {"relu", [](at::Tensor& x) { x.relu_(); },
     Fused{.algorithm = eltwise_elu, .then_abs = true}},
    {"relu6", [](at::Tensor& x) { at::hardtanh_(x, 0, 6); }, std::nullopt},
    {"gelu", [](at::Tensor& x) { at::gelu_(x); }, Fused{eltwise_gelu_erf}},
    {"gelu_tanh", [](at::Tensor& x) { at::gelu_(x, "tanh"); },
     Fused{eltwise_gelu_tanh}},
    {"silu", [](at::Tensor& x) { at::silu_(x); }, Fused{eltwise_swish, 1}},
    {"sigmoid", [](at::Tensor& x) { x.sigmoid_(); }, Fused{eltwise_logistic}},
    {"tanh", [](at::Tensor& x) { x.tanh_(); }, Fused{eltwise_tanh}},
    {"hardswish", [](at::Tensor& x) { at::hardswish_(x); },
     Fused{eltwise_hardswish, 1.0F / 6, 0.5F}},
    {"hardsigmoid", [](at::Tensor& x) { at::hardsigmoid_(x); }, std::nullopt},
};

}  // namespace

at::Tensor Activation::Finish(at::Tensor product,
                              const at::Tensor& residual) const {
  if (residual.defined()) product = product.add(residual);
  apply(product);
  return product;
}

absl::StatusOr<const Activation*> FindActivation(const Source& name) {
  if (name.constant() == nullptr) {
    return absl::InvalidArgumentError("its activation must be constant");
  }
  const std::string& text = name.constant()->toStringRef();
  for (const Activation& activation : kActivations) {
    if (activation.name == text) return &activation;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("there is no activation '", text, "'"));
}

}  // namespace wick::runtime
