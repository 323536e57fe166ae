#include "frontend/capture/equivalence.h"

#include <algorithm>

#include "ir/printer.h"
#include "ir/weight_comparison.h"

namespace wick::capture {

bool ComputeTheSame(const ir::Program& a, const ir::Program& b) {
  const ir::PrintOptions options{.origins = false, .declarations = false};
  return ir::Print(a, options) == ir::Print(b, options) &&
         std::ranges::equal(a.methods, b.methods, {}, &ir::Method::result,
                            &ir::Method::result) &&
         std::ranges::equal(
             a.weights, b.weights, [](const auto& ours, const auto& theirs) {
               return ours.first == theirs.first &&
                      ir::HaveSameNumbers(ours.second, theirs.second);
             });
}

}  // namespace wick::capture
