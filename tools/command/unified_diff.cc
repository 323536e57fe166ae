#include "tools/command/unified_diff.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace wick::command {
namespace {

constexpr size_t kContext = 3;

using Lines = std::span<const std::string_view>;

struct Edit {
  char sign;
  std::string_view line;
};

std::vector<std::string_view> SplitLines(std::string_view text) {
  std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
  lines.pop_back();
  return lines;
}

// How many lines `a` can have in common with each prefix of `b`.
std::vector<int> CommonCounts(const auto& a, const auto& b) {
  std::vector<int> counts(b.size() + 1);
  for (const std::string_view line : a) {
    int diagonal = 0;
    for (size_t i = 0; i < b.size(); ++i) {
      const int above = counts[i + 1];
      counts[i + 1] = line == b[i] ? diagonal + 1 : std::max(above, counts[i]);
      diagonal = above;
    }
  }
  return counts;
}

// Hirschberg's method, which takes linear space.
void Align(Lines a, Lines b, std::vector<Edit>& edits) {
  while (!a.empty() && !b.empty() && a[0] == b[0]) {
    edits.push_back({' ', a[0]});
    a = a.subspan(1);
    b = b.subspan(1);
  }
  if (a.size() > 1 && !b.empty()) {
    const Lines top = a.first(a.size() / 2), bottom = a.subspan(a.size() / 2);
    const std::vector<int> above = CommonCounts(top, b);
    const std::vector<int> below =
        CommonCounts(std::views::reverse(bottom), std::views::reverse(b));
    const size_t cut = std::ranges::max(
        std::views::iota(size_t{0}, b.size() + 1), {},
        [&](size_t i) { return above[i] + below[b.size() - i]; });
    Align(top, b.first(cut), edits);
    return Align(bottom, b.subspan(cut), edits);
  }
  const auto kept = a.size() == 1 ? std::ranges::find(b, a[0]) : b.end();
  if (kept == b.end()) {
    for (const std::string_view line : a) edits.push_back({'-', line});
  }
  for (auto line = b.begin(); line != b.end(); ++line) {
    edits.push_back({line == kept ? ' ' : '+', *line});
  }
}

bool IsKept(const Edit& edit) { return edit.sign == ' '; }

void PutRemovalsFirst(std::vector<Edit>& edits) {
  for (auto run = edits.begin(); run != edits.end();) {
    const auto end = std::find_if(run, edits.end(), IsKept);
    std::stable_partition(run, end, [](Edit edit) { return edit.sign == '-'; });
    run = std::find_if_not(end, edits.end(), IsKept);
  }
}

// The lines of one side, which lacks those with the sign `other`.
std::string HunkRange(std::span<const Edit> edits, size_t begin, size_t end,
                      char other) {
  const auto count = [&](size_t from, size_t to) {
    return to - from -
           std::ranges::count(edits.subspan(from, to - from), other,
                              &Edit::sign);
  };
  const size_t length = count(begin, end);
  return absl::StrCat(count(0, begin) + (length > 0 ? 1 : 0), ",", length);
}

}  // namespace

std::string UnifiedDiff(std::string_view before, std::string_view after,
                        std::string_view before_name,
                        std::string_view after_name) {
  if (before == after) return "";
  std::vector<Edit> edits;
  Align(SplitLines(before), SplitLines(after), edits);
  PutRemovalsFirst(edits);
  std::string text =
      absl::StrCat("--- ", before_name, "\n+++ ", after_name, "\n");
  for (size_t first = 0; first < edits.size(); ++first) {
    if (IsKept(edits[first])) continue;
    size_t last = first;
    for (size_t i = first; i < edits.size() && i <= last + 2 * kContext + 1;
         ++i) {
      if (!IsKept(edits[i])) last = i;
    }
    const size_t begin = first - std::min(first, kContext);
    const size_t end = std::min(last + kContext + 1, edits.size());
    absl::StrAppend(&text, "@@ -", HunkRange(edits, begin, end, '+'), " +",
                    HunkRange(edits, begin, end, '-'), " @@\n");
    for (size_t i = begin; i < end; ++i) {
      absl::StrAppend(&text, std::string(1, edits[i].sign), edits[i].line,
                      "\n");
    }
    first = last;
  }
  return text;
}

}  // namespace wick::command
