#ifndef WICK_PASSES_ANALYSIS_KNOWN_VALUES_H_
#define WICK_PASSES_ANALYSIS_KNOWN_VALUES_H_

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/size_symbols.h"
#include "passes/analysis/execution.h"

// Combines what is known of values.
namespace wick::analysis {

struct SizePlace {
  int dim = -1;            // -1 for an int's number.
  bool is_nested = false;  // In a list, a tuple or an optional.
};
using ChooseSize = absl::FunctionRef<ir::SizeExpr(
    const ir::SizeExpr& declared, const ir::SizeExpr& found, SizePlace)>;

// `found` in the form of `declared`, as where a tensor goes into an optional.
// `choose` makes each size, from one that is unknown if `found` lacks it.
Known Conform(const ir::Type& declared, const Known& found, ChooseSize choose);
Known Conform(const ir::Type& declared, const Known& found);

// The length, and then each size and each int.
std::vector<ir::SizeExpr> SizesIn(const Known& known);
Known WithSizes(Known known, std::span<const ir::SizeExpr> sizes);

// What holds for both, which must have one form.
Known Join(const Known& a, const Known& b);
Known ListOf(std::span<const Known> items);

void MapSizes(Passage& passage, ir::SizeMap map);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_KNOWN_VALUES_H_
