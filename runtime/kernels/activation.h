#ifndef WICK_RUNTIME_KERNELS_ACTIVATION_H_
#define WICK_RUNTIME_KERNELS_ACTIVATION_H_

#include <optional>
#include <string_view>

#include "ATen/core/Tensor.h"
#include "oneapi/dnnl/dnnl.hpp"

namespace wick::runtime {

// An activation that a tuned kernel can end with.
struct Activation {
  struct Fused {
    dnnl::algorithm algorithm;
    float alpha = 0;
    float beta = 0;
    bool then_abs = false;
  };

  std::string_view name;
  // LibTorch's own, in place.
  void (*apply)(at::Tensor&);
  // oneDNN's, where it agrees with LibTorch's on NaN and the infinities too.
  std::optional<Fused> fused;
};

// Null for an unknown name.
const Activation* FindActivation(std::string_view name);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_KERNELS_ACTIVATION_H_
