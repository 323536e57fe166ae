#ifndef WICK_RUNTIME_KERNELS_ACTIVATION_H_
#define WICK_RUNTIME_KERNELS_ACTIVATION_H_

#include <optional>
#include <string_view>

#include "ATen/core/Tensor.h"
#include "absl/status/statusor.h"
#include "oneapi/dnnl/dnnl.hpp"
#include "runtime/source.h"

namespace wick::runtime {

// An activation that a tuned kernel can end with.
struct Activation {
  struct Fused {
    dnnl::algorithm algorithm;
    float alpha = 0;
    float beta = 0;
    bool then_abs = false;
  };

  // activation(product + residual). The residual may be undefined.
  at::Tensor Finish(at::Tensor product, const at::Tensor& residual) const;

  std::string_view name;
  // LibTorch's own, in place.
  void (*apply)(at::Tensor&);
  // oneDNN's, where it agrees with LibTorch's on NaN and the infinities too.
  std::optional<Fused> fused;
};

// Fails unless `name` is a constant that names one.
absl::StatusOr<const Activation*> FindActivation(const Source& name);

inline at::Tensor TensorOrNone(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor() : at::Tensor();
}

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_KERNELS_ACTIVATION_H_
