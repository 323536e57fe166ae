#ifndef WICK_RUNTIME_CALL_MODES_H_
#define WICK_RUNTIME_CALL_MODES_H_

#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/program.h"
#include "runtime/operation.h"

namespace wick::runtime {

// Decides how one function's calls act towards the caller's autograd and
// autocast. Each call of `Interpret` from outside goes through `Run`.
class CallModes {
 public:
  // `gradients` is as in ModuleOptions. `device` is where the function runs.
  CallModes(const ir::Program& program, const ir::Function& function,
            c10::DeviceType device, bool gradients);

  // Calls `run` on `inputs`, with or without autograd. It refuses where eager,
  // in the caller's modes, would give something else; `method` names the inputs
  // then. `state` is what `run` reads and writes. Calls may nest. It may throw
  // what LibTorch throws.
  absl::StatusOr<Stack> Run(
      const ir::Method& method, Stack inputs,
      std::span<const c10::IValue> state,
      absl::FunctionRef<absl::StatusOr<Stack>(Stack)> run) const;

 private:
  c10::DeviceType device_;
  bool gradients_;
  bool is_frozen_;
  bool has_lost_weights_;  // Eager's results may have gradients that ours lack.
  bool writes_outside_;    // In place, to an input or a state.
};

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_CALL_MODES_H_
