#ifndef WICK_RUNTIME_KERNELS_ENDING_H_
#define WICK_RUNTIME_KERNELS_ENDING_H_

#include <optional>

#include "absl/functional/function_ref.h"
#include "runtime/plan/rule.h"

namespace wick::plan {

// Where a kernel writes activation(product + bias + residual).
struct Ending {
  simd::Epilogue In(const Memory& memory) const {
    return {memory.floats(bias), memory.floats(residual), activation};
  }
  // A step that also touches the buffer `input`.
  Step MakeStep(int input, std::function<void(const Memory&)> run) const {
    return {std::move(run),
            {input, output.buffer, bias.buffer, residual.buffer}};
  }

  Address output;
  Address bias;
  Address residual;
  simd::Function activation = simd::Function::kCopy;
};

// Gives the result of a tuned operator, whose product `add_product` writes to
// `output`. `last_two` are the residual and the activation's name.
Symbol PlanEnding(Builder& builder, const View& output, int64_t channels,
                  const Symbol& bias, Arguments last_two,
                  absl::FunctionRef<bool(const Ending&)> add_product);

}  // namespace wick::plan

#endif  // WICK_RUNTIME_KERNELS_ENDING_H_
