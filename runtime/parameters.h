#ifndef WICK_RUNTIME_PARAMETERS_H_
#define WICK_RUNTIME_PARAMETERS_H_

#include <memory>
#include <string>

#include "ATen/core/Tensor.h"
#include "absl/status/statusor.h"
#include "ir/program.h"
#include "runtime/operation.h"

namespace wick::runtime {

// Readies a program for training, so that `ir::ToTensor` gives the very tensors
// that its nodes use. A parameter that no model holds requires gradients as its
// key says, the first time. Returns a copy if weights must go to another
// device.
std::shared_ptr<const ir::Program> MakeTrainable(
    std::shared_ptr<const ir::Program> program, const DeviceMap& devices);

// A copy of the weight `start` for the state `name` to begin with. If gradients
// should reach the weight, a backward pass that reaches the copy fails.
at::Tensor StartingCopy(const ir::Program& program, const std::string& name,
                        const at::Tensor& start);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_PARAMETERS_H_
