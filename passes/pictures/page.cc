#include "passes/pictures/page.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "passes/pictures/text.h"

// viewer/model.js reads what this writes: rows of numbers, in which a text is
// its place in one table.
namespace wick::pictures {
namespace {

constexpr size_t kLongestText = 2000;

class Texts {
 public:
  int Add(std::string_view text) {
    const int next = static_cast<int>(literals_.size());
    const auto [entry, is_new] = places_.try_emplace(text, next);
    // Without a `<`, nothing can end the script element or open a comment.
    if (is_new) {
      literals_.push_back(
          absl::StrCat("\"",
                       absl::StrReplaceAll(
                           Visible(text, kLongestText),
                           {{"\\", "\\\\"}, {"\"", "\\\""}, {"<", "\\u003c"}}),
                       "\""));
    }
    return entry->second;
  }

  const std::vector<std::string>& literals() const { return literals_; }

 private:
  absl::flat_hash_map<std::string, int> places_;
  std::vector<std::string> literals_;
};

template <typename Item>
std::string Array(const std::vector<Item>& items) {
  return absl::StrCat("[", absl::StrJoin(items, ","), "]");
}

// [file, line, function, the text before, in and after the marked columns]
std::vector<int> SourceRow(const ir::SourceLocation* location, Texts& texts) {
  if (location == nullptr) return {};
  const std::string_view line = location->text;
  const int length = static_cast<int>(line.size());
  const int begin = std::clamp(location->column, 1, length + 1) - 1;
  const int end = std::clamp(location->end_column, begin + 1, length + 1) - 1;
  return {texts.Add(location->file),
          location->line,
          texts.Add(location->function),
          texts.Add(absl::StripLeadingAsciiWhitespace(line.substr(0, begin))),
          texts.Add(line.substr(begin, end - begin)),
          texts.Add(line.substr(end))};
}

}  // namespace

std::string ToPage(const Diagram& diagram) {
  Texts texts;
  absl::flat_hash_map<const Box*, int> ids = {{nullptr, -1}};
  std::vector<std::string> boxes;
  for (const Box* box : PreOrder(*diagram.top)) {
    ids[box] = static_cast<int>(boxes.size());
    std::vector<int> row = {ids.at(box->parent), box->is_open,
                            texts.Add(NameOf(box->kind)), texts.Add(box->title),
                            texts.Add(box->subtitle)};
    std::vector<int> details;
    for (const auto& [name, value] : box->details) {
      details.insert(details.end(), {texts.Add(name), texts.Add(value)});
    }
    boxes.push_back(
        Array<std::string>({absl::StrJoin(row, ","), Array(details),
                            Array(SourceRow(box->location.get(), texts))}));
  }
  std::vector<std::string> edges;
  edges.reserve(diagram.edges.size());
  for (const Edge& edge : diagram.edges) {
    edges.push_back(
        Array<int>({ids.at(edge.from), ids.at(edge.to),
                    static_cast<int>(edge.kind), texts.Add(edge.shape)}));
  }
  return absl::StrCat(
      kViewer, R"(<script type="application/json" id="data">{"subject":)",
      ids.at(diagram.subject), ",\n\"texts\":", Array(texts.literals()),
      ",\n\"boxes\":", Array(boxes), ",\n\"edges\":", Array(edges),
      "}</script>\n</body>\n</html>\n");
}

}  // namespace wick::pictures
