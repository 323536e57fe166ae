#ifndef WICK_PASSES_GRAPH_LOWER_TO_KERNELS_LOWER_TO_KERNELS_H_
#define WICK_PASSES_GRAPH_LOWER_TO_KERNELS_LOWER_TO_KERNELS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/graph/lower_to_kernels/lower_to_kernels.pb.h"

namespace wick {

// Replaces fp32 convolutions and linear layers on the CPU with the tuned
// kernels.
//
//   %a = aten.conv2d.default(%x, %w, %b)
//   %b = aten.add_.Tensor(%a, %skip)    =>   %y = wick.convolution.default(
//   %y = aten.relu_.default(%b)                  %x, %w, %b, ..., %skip,
//   "relu")
//
// A convolution's result is channels-last, so one whose strides the model can
// observe stays as it is. The kernels pack the weights, so this freezes the
// program.
absl::StatusOr<bool> LowerToKernels(ir::Program& program,
                                    const LowerToKernelsOptions& options);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_LOWER_TO_KERNELS_LOWER_TO_KERNELS_H_
