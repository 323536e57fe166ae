#include "ir/support/spelling.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"

namespace wick {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      size_t best = std::min(
          {row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

}  // namespace

std::string DidYouMean(std::string_view name,
                       const std::vector<std::string>& candidates) {
  if (candidates.empty()) return "";
  auto nearest = std::ranges::min_element(
      candidates, {}, [&](const std::string& candidate) {
        // A name that was cut short is nearer than its distance says.
        bool is_part = name.size() > 2 && candidate.find(name) != name.npos;
        return std::pair(!is_part, EditDistance(name, candidate));
      });
  return absl::StrCat("; did you mean '", *nearest, "'?");
}

}  // namespace wick
