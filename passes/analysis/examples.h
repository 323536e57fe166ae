#ifndef WICK_PASSES_ANALYSIS_EXAMPLES_H_
#define WICK_PASSES_ANALYSIS_EXAMPLES_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "runtime/module.h"

namespace wick::analysis {

// The calls on which an analysis runs a program. They start from the program's
// starting state, and leave the inputs and the random generator as they were.
struct Examples {
  // Gives the inputs of one call, as `Module::CallFlat` takes them.
  using Batch = std::function<absl::StatusOr<std::vector<c10::IValue>>(
      const ir::Program&, const ir::Method&)>;

  // The same arguments as `Module::Call` takes.
  static Batch BatchOf(std::vector<c10::IValue> arguments,
                       Keywords keywords = {});
  // These serve one analysis, which uses them up.
  static Examples Of(std::vector<Batch> batches);

  // Gives each batch once, and then an empty function.
  std::function<Batch()> next;
  ModuleOptions options;
  // Seeds the random generator before the first call.
  std::optional<uint64_t> seed;
};

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_EXAMPLES_H_
