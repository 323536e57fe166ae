#ifndef WICK_PASSES_ANALYSIS_LOOP_TRENDS_H_
#define WICK_PASSES_ANALYSIS_LOOP_TRENDS_H_

#include <optional>
#include <vector>

#include "passes/analysis/known_values.h"
#include "passes/analysis/size_algebra.h"

namespace wick::analysis {

// What must hold for a bool to be true.
struct Condition {
  Condition Negated() const;
  Condition And(Condition other) const;

  std::vector<ir::SizeExpr> positive;
  bool is_enough = false;
};

// How what a loop carries changes from its second turn on.
struct Trend {
  std::vector<Known> After(const ir::SizeExpr& turns) const;
  // Gives up what `found` does not bear out. Returns whether there was any.
  bool Weaken(const std::vector<Known>& expected,
              const std::vector<Known>& found);

  std::vector<Known> second;
  std::vector<std::vector<ir::SizeExpr>> growth;  // For each of SizesIn.
};

ir::SizeExpr Replaced(const ir::SizeExpr& size, const ir::SizeExpr& symbol,
                      const ir::SizeExpr& value);

// The number of turns that a loop's test allows, if it counts. `later` is the
// test on turn `index` + 1.
std::optional<ir::SizeExpr> CountTurns(const SizeAlgebra& algebra,
                                       const Condition& first,
                                       const Condition& later,
                                       const ir::SizeExpr& index,
                                       bool& is_exact);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_LOOP_TRENDS_H_
