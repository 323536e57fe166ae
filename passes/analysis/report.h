#ifndef WICK_PASSES_ANALYSIS_REPORT_H_
#define WICK_PASSES_ANALYSIS_REPORT_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/operand.h"

namespace wick::analysis {

// None, a bool, an int, a float, a string, or a list of these.
using Cell = ir::Operand;

struct Table {
  // The cell in that row and column, both of which must exist.
  const Cell& At(size_t row, std::string_view column) const;

  // Long lists are cut short, and columns with nothing in them are left out.
  std::string ToText() const;
  std::string ToCsv() const;

  std::string name;
  std::vector<std::string> columns;
  std::vector<std::vector<Cell>> rows;  // Each has a cell for each column.
  // Too long to print unless it is asked for, as one with a row for each node.
  bool is_detail = false;
};

// What an analysis has found.
struct Report {
  // An empty name means the first table.
  absl::StatusOr<const Table*> FindTable(std::string_view name) const;
  // The figure of that name, which must exist.
  const Cell& Figure(std::string_view name) const;

  std::string ToText() const;
  // {"analysis": ..., "summary": {...}, "tables": {name: [{...}]}, "notes":
  // [...]}. Floats that JSON lacks are the strings "nan", "inf" and "-inf".
  std::string ToJson() const;
  // Writes JSON to a .json file, the first table to a .csv file, and text to
  // any other. With `table`, it writes that table alone.
  absl::Status Save(const std::string& path, std::string_view table = "") const;
  // A report with nothing but that table.
  absl::StatusOr<Report> Only(std::string_view table) const;

  std::string analysis;  // RunAnalysis fills it in.
  std::vector<std::pair<std::string, Cell>> summary;
  std::vector<Table> tables;
  // What the reader must know to trust the figures.
  std::vector<std::string> notes;
};

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_REPORT_H_
