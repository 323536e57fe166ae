#include "passes/analysis/testing.h"

#include "ATen/ops/tensor.h"
#include "passes/analysis/examples.h"

namespace wick::analysis {

std::shared_ptr<const Examples> ExamplesOf(const Batches& batches) {
  std::vector<Examples::Batch> calls;
  calls.reserve(batches.size());
  for (const std::vector<float>& numbers : batches) {
    calls.push_back(Examples::BatchOf({at::tensor(numbers)}));
  }
  return std::make_shared<Examples>(Examples::Of(std::move(calls)));
}

absl::StatusOr<Report> AnalyzeText(const std::string& name,
                                   std::string_view text,
                                   const Settings& settings,
                                   const Batches& batches,
                                   const WeightValues& weights) {
  WICK_ASSIGN_OR_RETURN(const ir::Program program,
                        RunOnText(kNoPasses, text, weights));
  return RunAnalysis(program, name, settings,
                     batches.empty() ? nullptr : ExamplesOf(batches).get());
}

std::string ColumnsOf(const Report& report, std::string_view table,
                      const std::vector<std::string>& columns) {
  const Table& whole = **report.FindTable(table);
  Table part = {"", columns, std::vector<std::vector<Cell>>(whole.rows.size())};
  for (size_t row = 0; row < whole.rows.size(); ++row) {
    part.rows[row].reserve(columns.size());
    for (const std::string& column : columns)
      part.rows[row].push_back(whole.At(row, column));
  }
  const std::string text = part.ToCsv();
  return text.substr(text.find('\n') + 1);
}

}  // namespace wick::analysis
