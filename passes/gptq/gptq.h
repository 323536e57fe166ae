#ifndef WICK_PASSES_GPTQ_GPTQ_H_
#define WICK_PASSES_GPTQ_GPTQ_H_

#include <cstdint>

#include "ATen/core/Tensor.h"
#include "absl/status/statusor.h"

// Weights are [out, in], on any device. These may throw what LibTorch throws.
namespace wick {

struct IntegerGrid {
  int bits = 4;
  // Inputs in a row that share a scale; 0 for all of them.
  int64_t group_size = 128;
  bool symmetric = true;
};

struct GptqOptions {
  // The share of the Hessian's mean diagonal that is added to that diagonal.
  double damping = 0.01;
  // Whether the inputs with the largest values are rounded first.
  bool largest_first = true;
};

// Each number of `weight` is (q - zero_point) * scale, for a signed q.
struct RoundedWeight {
  at::Tensor weight;
  at::Tensor scale;       // [out, groups], in the weight's dtype.
  at::Tensor zero_point;  // [out, groups] of int8. Zero if symmetric.
};

absl::StatusOr<RoundedWeight> RoundToNearest(const at::Tensor& weight,
                                             const IntegerGrid& grid);

// GPTQ (Frantar et al., 2023), on the same grid: the error of each rounded
// column is made up for by those still to come. Zeros stay. `hessian` is the
// sum of x xᵀ over the inputs x, in float32, and is used up.
absl::StatusOr<RoundedWeight> Gptq(const at::Tensor& weight, at::Tensor hessian,
                                   const IntegerGrid& grid,
                                   const GptqOptions& options = {});

}  // namespace wick

#endif  // WICK_PASSES_GPTQ_GPTQ_H_
