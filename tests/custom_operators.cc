// A library such as users build: it knows LibTorch, and nothing of wick.

#include "ATen/core/Tensor.h"
#include "torch/library.h"

namespace {

at::Tensor RunningSum(const at::Tensor& input, double scale) {
  return input.cumsum(-1).mul(scale);
}

TORCH_LIBRARY(sample, library) {
  library.def("running_sum(Tensor input, float scale) -> Tensor");
  library.impl("running_sum", c10::DispatchKey::CPU, RunningSum);
}

}  // namespace
