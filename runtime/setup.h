#ifndef WICK_RUNTIME_SETUP_H_
#define WICK_RUNTIME_SETUP_H_

#include <functional>
#include <memory>
#include <string_view>

#include "ATen/core/Generator.h"
#include "absl/status/statusor.h"
#include "ir/program.h"
#include "ir/tensors.h"
#include "runtime/module.h"
#include "runtime/operation.h"

namespace wick::runtime {

// A verified program, and where and how it runs. These may throw what LibTorch
// throws.
struct Setup {
  static absl::StatusOr<Setup> For(std::shared_ptr<const ir::Program> program,
                                   const ModuleOptions& options);

  // Copies of the states' starting values, in the program's order.
  absl::StatusOr<Stack> StartingState() const;
  // Applies the thread count and the seed.
  void BeginCall(const CallOptions& options) const;
  at::Generator generator() const;

  std::shared_ptr<const ir::Program> program;
  DeviceMap devices;
  c10::Device device = c10::kCPU;
  int threads = 0;
  bool gradients = false;
};

// For a StopScope, which `options` must outlive.
std::function<absl::Status()> StopCheckFor(const CallOptions& options);

// An empty name means the first method.
absl::StatusOr<const ir::Method*> FindMethod(const ir::Program& program,
                                             std::string_view name);

template <typename Body>
auto WithoutThrowing(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(ir::MessageOf(error));
  }
}

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_SETUP_H_
