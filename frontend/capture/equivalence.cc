#include "frontend/capture/equivalence.h"

#include <algorithm>

#include "ir/printer.h"

namespace wick::capture {
namespace {

bool SameNumbers(const ir::Weight& a, const ir::Weight& b) {
  const auto left = a.data->ToHost(), right = b.data->ToHost();
  if (!left.ok() || !right.ok() || left->strides != right->strides)
    return false;
  const auto ours = left->Extent(), theirs = right->Extent();
  return ours.ok() && theirs.ok() &&
         (ours->data() == theirs->data() || *ours == *theirs);
}

}  // namespace

bool ComputeTheSame(const ir::Program& a, const ir::Program& b) {
  const ir::PrintOptions options{.origins = false, .declarations = false};
  return ir::Print(a, options) == ir::Print(b, options) &&
         std::ranges::equal(a.methods, b.methods, {}, &ir::Method::result,
                            &ir::Method::result) &&
         std::ranges::equal(a.weights, b.weights,
                            [](const auto& ours, const auto& theirs) {
                              return ours.first == theirs.first &&
                                     SameNumbers(ours.second, theirs.second);
                            });
}

}  // namespace wick::capture
