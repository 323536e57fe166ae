#include "frontend/capture/candidates.h"

#include <algorithm>
#include <cmath>

namespace wick::capture {
namespace {

using ir::Operand;
using Candidates = std::vector<Operand>;

constexpr size_t kMostCandidates = 8;
constexpr int kMostSteps = 256;

class Search {
 public:
  explicit Search(const ir::Facts& facts) : facts_(facts) {}

  // Returns false if there are too many, or they cannot be told.
  bool Add(const Operand& number, Candidates& found) {
    const ir::Value* value = number.value();
    if (value == nullptr) {
      if (std::ranges::count(found, number) == 0) found.push_back(number);
      return found.size() <= kMostCandidates &&
             !std::isnan(number.AsReal().value_or(0));
    }
    if (++steps_ > kMostSteps) return false;
    const Candidates before = found;
    if (value->node() != nullptr && AddResults(*value->node(), *value, found))
      return true;
    found = before;
    const ir::Range range = facts_.RangeOf(IntValueOf(number));
    if (range.low > range.high ||
        __int128{range.high} - range.low >= kMostCandidates)
      return false;
    for (int64_t offset = 0; offset <= range.high - range.low; ++offset) {
      if (!Add(range.low + offset, found)) return false;
    }
    return true;
  }

 private:
  bool AddResults(const ir::Node& node, const ir::Value& result,
                  Candidates& found) {
    if (node.kind() == ir::NodeKind::kIf) {
      const size_t index =
          std::ranges::find(node.results(), &result) - node.results().begin();
      return Add(node.region(0).yield().operand(index), found) &&
             Add(node.region(1).yield().operand(index), found);
    }
    const std::optional<ir::Primitive> primitive = node.primitive();
    if (primitive == ir::Primitive::kPlaceholder) return true;
    if (primitive == ir::Primitive::kGet) {
      const auto* items = node.operand(0).As<Operand::List>();
      return items != nullptr &&
             std::ranges::all_of(
                 *items, [&](const Operand& item) { return Add(item, found); });
    }
    Candidates left, right;
    if (!primitive || !ir::IsArithmetic(*primitive) ||
        !Add(node.operands().front(), left) ||
        !Add(node.operands().back(), right)) {
      return false;
    }
    for (const Operand& a : left) {
      for (const Operand& b : right) {
        const absl::StatusOr<Operand> number = ir::Evaluate(*primitive, a, b);
        if (number.ok() && !Add(*number, found)) return false;
      }
    }
    return true;
  }

  const ir::Facts& facts_;
  int steps_ = 0;
};

}  // namespace

Candidates CandidatesFor(const Operand& number, const ir::Facts& facts) {
  Candidates found;
  if (!Search(facts).Add(number, found)) return {};
  std::ranges::stable_sort(found, {}, &Operand::AsReal);
  return found;
}

}  // namespace wick::capture
