#include "frontend/parser/printer.h"

#include <algorithm>
#include <utility>

#include "frontend/parser/source_writer.h"

namespace wick::parser {

std::string Print(const syntax::Node& node) {
  SourceWriter writer;
  writer.WriteNode(node);
  return std::move(writer).Finish();
}

std::string PrintWithRanges(const syntax::Node& node,
                            std::vector<PrintedRange>& ranges) {
  std::vector<SourceWriter::Span> spans;
  SourceWriter writer(&spans);
  writer.WriteNode(node);
  std::string text = std::move(writer).Finish();
  std::vector<size_t> line_starts = {0};
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\n') line_starts.push_back(at + 1);
  }
  const auto locate = [&](size_t offset) {
    const auto next = std::ranges::upper_bound(line_starts, offset);
    return std::pair<int, int>(next - line_starts.begin(), offset - next[-1]);
  };
  for (const SourceWriter::Span& span : spans) {
    const auto [line, column] = locate(span.begin);
    const auto [end_line, end_column] = locate(span.end);
    ranges.push_back({{line, column, end_line, end_column}, span.node->range});
  }
  return text;
}

}  // namespace wick::parser
