#include "runtime/plan/packed_weights.h"

#include <algorithm>
#include <utility>

#include "ir/support/resident_pages.h"
#include "runtime/plan/threads.h"

namespace wick::plan {

void WeightView::ReleaseIfMapped() const {
  int64_t extent = 1;
  for (int64_t d = 0; d < view.rank(); ++d) {
    extent += (view.sizes[d] - 1) * view.strides[d];
  }
  ReleaseMappedPages(
      {elements<char>(),
       static_cast<size_t>(extent * ir::ByteWidthOf(view.dtype))});
}

// Weights lie one after another as they are used, so that small ones share huge
// pages, and a kernel that reads ahead reaches the next one's.
void* PackedWeights::Allocate(size_t bytes) {
  bytes = RoundUp(bytes, 64);
  if (blocks_.empty() || used_ + bytes > blocks_.back().size()) {
    blocks_.emplace_back(std::max({bytes, total_, size_t{64} << 10}));
    used_ = 0;
  }
  total_ += bytes;
  return blocks_.back().data() + std::exchange(used_, used_ + bytes);
}

const void* PackedWeights::Get(const WeightView& weight,
                               std::string_view layout, size_t bytes,
                               absl::FunctionRef<void(void*)> fill) {
  Key key(weight.data, weight.view.sizes, weight.view.strides, layout);
  const std::lock_guard lock(mutex_);
  if (auto found = packed_.find(key); found != packed_.end()) {
    return found->second;
  }
  void* memory = Allocate(bytes);
  fill(memory);
  weight.ReleaseIfMapped();
  return packed_[std::move(key)] = memory;
}

bool PackedWeights::Has(const WeightView& weight, std::string_view layout) {
  const std::lock_guard lock(mutex_);
  return packed_.contains(
      Key(weight.data, weight.view.sizes, weight.view.strides, layout));
}

bool PackedWeights::MayGrow(size_t bytes) {
  constexpr size_t kAllowance = size_t{128} << 20;
  const std::lock_guard lock(mutex_);
  if (growth_ + bytes > kAllowance) return false;
  growth_ += bytes;
  return true;
}

}  // namespace wick::plan
