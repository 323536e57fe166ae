#ifndef WICK_PASSES_ANALYSIS_RUNNER_H_
#define WICK_PASSES_ANALYSIS_RUNNER_H_

#include <vector>

#include "ATen/core/Generator.h"
#include "absl/status/statusor.h"
#include "passes/analysis/examples.h"
#include "runtime/observer.h"

namespace wick::analysis {

using Values = std::vector<c10::IValue>;

// Fails if there is none.
absl::StatusOr<Examples::Batch> FirstBatch(const Examples& examples);

// Calls one method of a program, on a module of its own.
class Runner {
 public:
  // It refers to `program` and `method`.
  static absl::StatusOr<Runner> For(const ir::Program& program,
                                    const ir::Method& method,
                                    const Examples& examples);

  // Copies those inputs that the method may write to.
  absl::StatusOr<Values> InputsOf(const Examples::Batch& batch) const;
  // Runs without gradients. Random numbers go on from its last call, whatever
  // was drawn in between, and the generator is put back afterwards.
  absl::StatusOr<Values> Run(const Values& inputs, runtime::Observer* observer);

  Module& module() { return module_; }

 private:
  Runner(Module module, const ir::Method& method);

  Module module_;
  const ir::Method* method_;
  bool writes_inputs_ = false;
  std::vector<at::Generator> generators_;
  std::vector<at::Tensor> random_states_;
};

// The tensor that `value` is, or those in it if it is a list.
std::vector<at::Tensor> TensorsIn(const c10::IValue& value);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_RUNNER_H_
