#ifndef WICK_RUNTIME_PLAN_PACKED_WEIGHTS_H_
#define WICK_RUNTIME_PLAN_PACKED_WEIGHTS_H_

#include <mutex>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "runtime/plan/pages.h"
#include "runtime/plan/view.h"

namespace wick::plan {

// A view of a weight, with its first element.
struct WeightView {
  template <typename T>
  const T* elements() const {
    return static_cast<const T*>(data);
  }
  // Its pages need not stay in memory beside a packed copy.
  void ReleaseIfMapped() const;

  const void* data;
  View view;
};

// The weights of one program, in the layouts that its kernels have asked for.
// All plans share them. Any thread may call this.
class PackedWeights {
 public:
  // On the first request for a layout, `fill` gets that many zeroed bytes.
  // `layout` must be a literal.
  const void* Get(const WeightView& weight, std::string_view layout,
                  size_t bytes, absl::FunctionRef<void(void*)> fill);
  bool Has(const WeightView& weight, std::string_view layout);
  // Whether a layout may take `bytes` more than its weight does. All such
  // layouts share one allowance.
  bool MayGrow(size_t bytes);

 private:
  using Key = std::tuple<const void*, Dims, Dims, std::string_view>;

  void* Allocate(size_t bytes);

  std::mutex mutex_;
  absl::flat_hash_map<Key, const void*> packed_;
  std::vector<Pages> blocks_;
  size_t used_ = 0;  // Of the last block.
  size_t total_ = 0;
  size_t growth_ = 0;
};

}  // namespace wick::plan

#endif  // WICK_RUNTIME_PLAN_PACKED_WEIGHTS_H_
