// Operators for what a model does to the default random generator.

#include <mutex>

#include "ATen/Context.h"
#include "ATen/core/Generator.h"
#include "ATen/core/Tensor.h"
#include "torch/library.h"

namespace wick::runtime {
namespace {

// Seeds the generator of each device, as `torch.manual_seed` does.
void ManualSeed(const c10::SymInt& seed) {
  at::manual_seed(static_cast<uint64_t>(seed.expect_int()));
}

at::Tensor GetRngState() {
  at::Generator generator = at::globalContext().defaultGenerator(at::kCPU);
  const std::lock_guard lock(generator.mutex());
  return generator.get_state();
}

void SetRngState(const at::Tensor& state) {
  at::Generator generator = at::globalContext().defaultGenerator(at::kCPU);
  const std::lock_guard lock(generator.mutex());
  generator.set_state(state);
}

// The tag keeps them in order with the operators that draw.
TORCH_LIBRARY_FRAGMENT(wick, library) {
  const std::vector<at::Tag> tags = {at::Tag::nondeterministic_seeded};
  library.def(
      "manual_seed(SymInt seed) -> ()",
      // NOLINTNEXTLINE(performance-unnecessary-value-param): as LibTorch asks.
      [](c10::SymInt seed) { ManualSeed(seed); }, tags);
  library.def("get_rng_state() -> Tensor", &GetRngState, tags);
  library.def("set_rng_state(Tensor state) -> ()", &SetRngState, tags);
}

}  // namespace
}  // namespace wick::runtime
