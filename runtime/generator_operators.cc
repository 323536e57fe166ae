// Operators for what a model does to the default random generator.

#include <mutex>

#include "ATen/core/Generator.h"
#include "ATen/core/Tensor.h"
#include "runtime/own_generator.h"
#include "torch/library.h"

namespace wick::runtime {
namespace {

at::Tensor GetRngState() {
  at::Generator generator = DefaultGenerator(at::kCPU);
  const std::lock_guard lock(generator.mutex());
  return generator.get_state();
}

void SetRngState(const at::Tensor& state) {
  at::Generator generator = DefaultGenerator(at::kCPU);
  const std::lock_guard lock(generator.mutex());
  generator.set_state(state);
}

// The tag keeps them in order with the operators that draw.
TORCH_LIBRARY_FRAGMENT(wick, library) {
  const std::vector<at::Tag> tags = {at::Tag::nondeterministic_seeded};
  library.def(
      "manual_seed(SymInt seed) -> ()",
      // NOLINTNEXTLINE(performance-unnecessary-value-param): as LibTorch asks.
      [](c10::SymInt seed) {
        SeedDefaultGenerators(static_cast<uint64_t>(seed.expect_int()));
      },
      tags);
  library.def("get_rng_state() -> Tensor", &GetRngState, tags);
  library.def("set_rng_state(Tensor state) -> ()", &SetRngState, tags);
}

}  // namespace
}  // namespace wick::runtime
