#ifndef WICK_RUNTIME_OWN_GENERATOR_H_
#define WICK_RUNTIME_OWN_GENERATOR_H_

#include "ATen/core/Generator.h"

namespace wick::runtime {

// While it lasts, this thread's operators draw from `generator` in the place of
// the CPU's default one, which all other threads go on sharing.
class OwnGenerator {
 public:
  explicit OwnGenerator(at::Generator generator);
  OwnGenerator(const OwnGenerator&) = delete;
  OwnGenerator& operator=(const OwnGenerator&) = delete;
  ~OwnGenerator();

 private:
  at::Generator generator_;
  const at::Generator* outer_;
};

// The generator that this thread's operators draw from on `device`.
at::Generator DefaultGenerator(c10::Device device);

// Seeds that of each device, as `torch.manual_seed` does.
void SeedDefaultGenerators(uint64_t seed);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_OWN_GENERATOR_H_
