#include "passes/analysis/describe_call.h"

#include <algorithm>
#include <utility>

#include "ir/support/status_macros.h"
#include "passes/analysis/places.h"
#include "passes/analysis/recording.h"
#include "passes/analysis/size_flow.h"

namespace wick::analysis {
namespace {

bool HasFreeSymbols(const Execution& execution) {
  return std::ranges::any_of(execution.symbols, [](const auto& symbol) {
    return !symbol.value.AsReal().has_value();
  });
}

}  // namespace

absl::StatusOr<Execution> DescribeCall(const ir::Program& program,
                                       const CallQuestion& question,
                                       const Examples* examples) {
  WICK_ASSIGN_OR_RETURN(const ir::Method* method,
                        FindMethod(program, question.method));
  const bool must_run = question.run == true || question.number_count > 0;
  if (examples == nullptr) {
    if (must_run) {
      return absl::InvalidArgumentError("these options need example inputs");
    }
    return FollowSizes(program, *method, question.sizes);
  }
  WICK_ASSIGN_OR_RETURN(const Example example,
                        Example::For(program, *method, *examples));
  if (must_run) return example.Record(question.number_count);
  WICK_ASSIGN_OR_RETURN(
      Execution execution,
      FollowSizes(program, *method, question.sizes, example.inputs()));
  const bool is_open = !execution.doubts.empty() || HasFreeSymbols(execution);
  if (is_open && example.can_run() && question.run != false) {
    return example.Record(0);
  }
  return execution;
}

void AddSymbols(const Execution& execution, Report& report) {
  Table table = {"symbols", {"symbol", "meaning", "value"}};
  table.is_detail = !HasFreeSymbols(execution);
  table.rows.reserve(execution.symbols.size());
  for (const auto& [name, meaning, value] : execution.symbols) {
    table.rows.push_back({name, meaning, value});
  }
  report.tables.push_back(std::move(table));
}

}  // namespace wick::analysis
