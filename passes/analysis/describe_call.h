#ifndef WICK_PASSES_ANALYSIS_DESCRIBE_CALL_H_
#define WICK_PASSES_ANALYSIS_DESCRIBE_CALL_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/analysis/execution.h"
#include "passes/analysis/size_names.h"

namespace wick::analysis {

struct Examples;

struct CallQuestion {
  std::string method;
  GivenSizes sizes;
  // Whether to run the example. If null, it runs where it can and its sizes
  // leave something open.
  std::optional<bool> run;
  int64_t number_count = 0;  // The numbers of each value that a run keeps.
};

// Follows sizes through a method, or runs it. `examples` may be null.
absl::StatusOr<Execution> DescribeCall(const ir::Program& program,
                                       const CallQuestion& question,
                                       const Examples* examples);

// Adds the table "symbols", unless all of them are numbers.
void AddSymbols(const Execution& execution, Report& report);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_DESCRIBE_CALL_H_
