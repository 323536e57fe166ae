#ifndef WICK_PASSES_ANALYSIS_TESTING_H_
#define WICK_PASSES_ANALYSIS_TESTING_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/support/testing.h"
#include "passes/analysis/registry.h"
#include "passes/manager/testing.h"

namespace wick::analysis {

// A pipeline for RunOnText.
inline constexpr const char* kNoPasses = "\n";

// Calls with one argument each, a vector of floats.
using Batches = std::vector<std::vector<float>>;

std::shared_ptr<const Examples> ExamplesOf(const Batches& batches);

// Runs an analysis on a program's text.
absl::StatusOr<Report> AnalyzeText(const std::string& name,
                                   std::string_view text,
                                   const Settings& settings = {},
                                   const Batches& batches = {},
                                   const WeightValues& weights = {});

// Some columns of a table, as CSV without its header.
std::string ColumnsOf(const Report& report, std::string_view table,
                      const std::vector<std::string>& columns);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_TESTING_H_
