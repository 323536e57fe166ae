#include "passes/analysis/loop_trends.h"

#include <algorithm>
#include <string>

#include "ir/size_symbols.h"

namespace wick::analysis {

using ir::SizeExpr;
using Values = std::vector<Known>;

Condition Condition::Negated() const {
  if (!is_enough || positive.size() != 1) return {};
  return {{SizeExpr(1) - positive[0]}, true};
}

Condition Condition::And(Condition other) const {
  other.positive.insert(other.positive.end(), positive.begin(), positive.end());
  other.is_enough &= is_enough;
  return other;
}

Values Trend::After(const SizeExpr& turns) const {
  Values values = second;
  for (size_t i = 0; i < values.size(); ++i) {
    std::vector<SizeExpr> sizes = SizesIn(second[i]);
    for (size_t s = 0; s < sizes.size(); ++s) {
      sizes[s] = sizes[s] + growth[i][s] * turns;
    }
    values[i] = WithSizes(second[i], sizes);
  }
  return values;
}

bool Trend::Weaken(const Values& expected, const Values& found) {
  bool changed = false;
  for (size_t i = 0; i < second.size(); ++i) {
    const auto wanted = SizesIn(expected[i]), got = SizesIn(found[i]);
    for (size_t s = 0; s < wanted.size(); ++s) {
      if (!wanted[s].is_known() || wanted[s].SameAs(got[s])) continue;
      growth[i][s] = SizeExpr::Unknown();
      changed = true;
    }
    if (second[i].number && second[i].number != found[i].number) {
      second[i].number.reset();
      changed = true;
    }
    if (second[i].is_blank && !found[i].is_blank) {
      second[i].is_blank = false;
      changed = true;
    }
  }
  return changed;
}

SizeExpr Replaced(const SizeExpr& size, const SizeExpr& symbol,
                  const SizeExpr& value) {
  return ir::Substitute(size, [&](const std::string& name) {
    return name == *symbol.symbol() ? value : SizeExpr::Symbol(name);
  });
}

std::optional<SizeExpr> CountTurns(const SizeAlgebra& algebra,
                                   const Condition& first,
                                   const Condition& later,
                                   const SizeExpr& index, bool& is_exact) {
  std::optional<SizeExpr> turns;
  is_exact = later.is_enough;
  for (const SizeExpr& room : later.positive) {
    const SizeExpr start = Replaced(room, index, -1);
    const auto pace = (start - Replaced(room, index, 0)).constant();
    if (!pace || *pace <= 0 || !room.SameAs(start - (index + 1) * *pace)) {
      is_exact &= algebra.IsAtLeast(room, 1);
      continue;
    }
    const bool starts_in_step = std::ranges::any_of(
        first.positive, [&](const SizeExpr& own) { return own.SameAs(start); });
    is_exact &= starts_in_step;
    const SizeExpr count = algebra.Larger(FloorDiv(start + *pace - 1, *pace),
                                          starts_in_step ? 0 : 1);
    if (count.is_known())
      turns = turns ? algebra.Smaller(*turns, count) : count;
  }
  return turns;
}

}  // namespace wick::analysis
