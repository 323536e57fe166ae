#include "ir/weight_comparison.h"

namespace wick::ir {

bool HaveSameNumbers(const Weight& a, const Weight& b) {
  if (a.data == nullptr || b.data == nullptr) return false;
  const auto left = a.data->ToHost(), right = b.data->ToHost();
  if (!left.ok() || !right.ok() || left->strides != right->strides)
    return false;
  const auto ours = left->Extent(), theirs = right->Extent();
  return ours.ok() && theirs.ok() && ours->size() == theirs->size() &&
         (ours->data() == theirs->data() || *ours == *theirs);
}

}  // namespace wick::ir
