#ifndef WICK_RUNTIME_KERNELS_KERNELS_H_
#define WICK_RUNTIME_KERNELS_KERNELS_H_

#include <span>

#include "absl/status/statusor.h"
#include "runtime/operation.h"
#include "runtime/source.h"

namespace wick::runtime {

// The operations of `wick.linear` and `wick.convolution`, from the sources of
// their arguments. All but the input and the residual must be constants. They
// take what no plan does: convolutions go to oneDNN if they are in fp32 on the
// CPU, and all else to LibTorch's operators.
absl::StatusOr<Operation> MakeLinearKernel(std::span<const Source> arguments);
absl::StatusOr<Operation> MakeConvolutionKernel(
    std::span<const Source> arguments);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_KERNELS_KERNELS_H_
