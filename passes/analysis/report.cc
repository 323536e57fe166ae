#include "passes/analysis/report.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "ir/support/files.h"
#include "ir/support/spelling.h"
#include "ir/support/status_macros.h"
#include "nlohmann/json.hpp"

namespace wick::analysis {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMaxPrintedItems = 8;
// A longer cell pushes the rest of its own row aside, and no other row.
constexpr size_t kMaxColumnWidth = 56;

Json JsonOf(const Cell& cell) {
  if (cell.is_none()) return nullptr;
  if (const auto* flag = cell.As<bool>()) return *flag;
  if (const auto* number = cell.As<int64_t>()) return *number;
  if (const auto* text = cell.As<std::string>()) return *text;
  if (const auto* real = cell.As<double>()) {
    if (std::isnan(*real)) return "nan";
    return std::isfinite(*real) ? Json(*real) : Json(absl::StrCat(*real));
  }
  const auto* items = cell.As<Cell::List>();
  if (items == nullptr) return cell.ToString();
  Json list = Json::array();
  for (const Cell& item : *items) list.push_back(JsonOf(item));
  return list;
}

std::string Dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string WithCommas(int64_t number) {
  std::string text = absl::StrCat(number);
  const int first = number < 0 ? 1 : 0;
  for (int at = static_cast<int>(text.size()) - 3; at > first; at -= 3) {
    text.insert(at, ",");
  }
  return text;
}

// Names come from the model, and must not reach a terminal as commands.
std::string Printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return absl::ascii_iscntrl(letter); },
      ' ');
  return text;
}

std::string TextOf(const Cell& cell, bool in_list = false) {
  if (cell.is_none()) return in_list ? "none" : "";
  if (const auto* text = cell.As<std::string>()) return Printable(*text);
  if (const auto* real = cell.As<double>()) {
    return absl::StrFormat("%.4g", *real);
  }
  if (const auto* number = cell.As<int64_t>(); number && !in_list) {
    return WithCommas(*number);
  }
  const auto* items = cell.As<Cell::List>();
  if (items == nullptr) return cell.ToString();
  std::string text;
  for (size_t i = 0; i < std::min(items->size(), kMaxPrintedItems); ++i) {
    absl::StrAppend(&text, i > 0 ? ", " : "", TextOf((*items)[i], true));
  }
  if (items->size() > kMaxPrintedItems) text += ", ...";
  const bool are_words =
      !in_list && std::ranges::all_of(*items, [](const Cell& item) {
        return item.As<std::string>() != nullptr;
      });
  return are_words ? text : absl::StrCat("[", text, "]");
}

// The model's own path is empty.
std::string TextUnder(std::string_view heading, const Cell& cell) {
  return heading == "module" && cell == Cell("") ? "(model)" : TextOf(cell);
}

std::string CsvFieldOf(const Cell& cell) {
  if (cell.is_none()) return "";
  const Json json = JsonOf(cell);
  std::string text = json.is_string() ? json.get<std::string>() : Dump(json);
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

}  // namespace

const Cell& Table::At(size_t row, std::string_view column) const {
  return rows.at(row).at(std::ranges::find(columns, column) - columns.begin());
}

std::string Table::ToText() const {
  std::vector<std::string> lines(rows.size() + 1);
  for (size_t column = 0; column < columns.size(); ++column) {
    std::vector<std::string> texts = {Printable(columns[column])};
    texts.reserve(lines.size());
    bool is_numeric = true, is_empty = !rows.empty();
    for (const std::vector<Cell>& row : rows) {
      const Cell& cell = row.at(column);
      texts.push_back(TextUnder(columns[column], cell));
      is_numeric &= cell.is_none() || cell.AsReal().has_value();
      is_empty &= texts.back().empty();
    }
    if (is_empty) continue;
    size_t width = 0;
    for (const std::string& text : texts) width = std::max(width, text.size());
    const int padding = static_cast<int>(std::min(width, kMaxColumnWidth));
    for (size_t line = 0; line < lines.size(); ++line) {
      absl::StrAppendFormat(&lines[line], "%*s  ",
                            is_numeric ? padding : -padding, texts[line]);
    }
  }
  std::string text;
  for (const std::string& line : lines) {
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string Table::ToCsv() const {
  const auto field = [](std::string* line, const Cell& cell) {
    line->append(CsvFieldOf(cell));
  };
  std::string text = absl::StrCat(absl::StrJoin(columns, ",", field), "\n");
  for (const std::vector<Cell>& row : rows) {
    absl::StrAppend(&text, absl::StrJoin(row, ",", field), "\n");
  }
  return text;
}

absl::StatusOr<const Table*> Report::FindTable(std::string_view name) const {
  std::vector<std::string> names;
  names.reserve(tables.size());
  for (const Table& table : tables) {
    if (name.empty() || table.name == name) return &table;
    names.push_back(table.name);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the report has no table '", name, "'", DidYouMean(name, names)));
}

const Cell& Report::Figure(std::string_view name) const {
  const auto found =
      std::ranges::find(summary, name, &std::pair<std::string, Cell>::first);
  return summary.at(found - summary.begin()).second;
}

std::string Report::ToText() const {
  std::vector<std::string> blocks, details;
  for (const Table& table : tables) {
    if (table.rows.empty()) continue;
    if (table.is_detail) {
      details.push_back(table.name);
    } else {
      blocks.push_back(absl::StrCat(table.name, ":\n", table.ToText()));
    }
  }
  // These come last, where a terminal still shows them.
  size_t width = 0;
  for (const auto& [name, cell] : summary) width = std::max(width, name.size());
  std::string end;
  for (const auto& [name, cell] : summary) {
    if (const std::string text = TextUnder(name, cell); !text.empty()) {
      absl::StrAppendFormat(&end, "%-*s  %s\n", width, name, text);
    }
  }
  for (const std::string& note : notes) {
    absl::StrAppend(&end, "note: ", Printable(note), "\n");
  }
  if (!details.empty()) {
    absl::StrAppend(&end, "more tables: ", absl::StrJoin(details, ", "), "\n");
  }
  if (!end.empty()) blocks.push_back(std::move(end));
  return absl::StrJoin(blocks, "\n");
}

std::string Report::ToJson() const {
  Json json = {{"analysis", analysis},
               {"summary", Json::object()},
               {"tables", Json::object()},
               {"notes", notes}};
  for (const auto& [name, cell] : summary) json["summary"][name] = JsonOf(cell);
  for (const Table& table : tables) {
    Json& rows = json["tables"][table.name] = Json::array();
    for (const std::vector<Cell>& row : table.rows) {
      Json& object = rows.emplace_back(Json::object());
      for (size_t i = 0; i < table.columns.size(); ++i) {
        object[table.columns[i]] = JsonOf(row.at(i));
      }
    }
  }
  return Dump(json, 1) + "\n";
}

absl::StatusOr<Report> Report::Only(std::string_view table) const {
  WICK_ASSIGN_OR_RETURN(const Table* found, FindTable(table));
  Report part = {analysis, {}, {*found}, {}};
  part.tables[0].is_detail = false;
  return part;
}

absl::Status Report::Save(const std::string& path,
                          std::string_view table) const {
  if (path.ends_with(".csv")) {
    WICK_ASSIGN_OR_RETURN(const Table* found, FindTable(table));
    return WriteFileAtomically(path, found->ToCsv());
  }
  if (!table.empty()) {
    WICK_ASSIGN_OR_RETURN(const Report part, Only(table));
    return part.Save(path);
  }
  return WriteFileAtomically(path,
                             path.ends_with(".json") ? ToJson() : ToText());
}

}  // namespace wick::analysis
