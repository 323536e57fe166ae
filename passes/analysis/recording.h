#ifndef WICK_PASSES_ANALYSIS_RECORDING_H_
#define WICK_PASSES_ANALYSIS_RECORDING_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/analysis/execution.h"

// What the analyses of sizes need from LibTorch, free of its headers.
namespace wick::analysis {

struct Examples;

// The first batch of some examples.
class Example {
 public:
  // It refers to its arguments. Fails if the batch does not suit the method.
  static absl::StatusOr<Example> For(const ir::Program& program,
                                     const ir::Method& method,
                                     const Examples& examples);

  const std::vector<Known>& inputs() const { return inputs_; }
  // Whether the inputs and the weights have numbers.
  bool can_run() const { return can_run_; }
  // Runs the program, and keeps up to `number_count` numbers of each value.
  absl::StatusOr<Execution> Record(int64_t number_count) const;

 private:
  struct Call;

  std::shared_ptr<const Call> call_;
  std::vector<Known> inputs_;
  bool can_run_ = true;
};

// What an operator gives on tensors without numbers. `inputs` are those of the
// node, in the order of ForEachInput. Null if their sizes are not all numbers,
// or if PyTorch cannot tell from sizes alone.
std::optional<std::vector<Known>> RunOnSizes(const ir::Node& node,
                                             const std::vector<Known>& inputs);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_RECORDING_H_
