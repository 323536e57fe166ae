#ifndef WICK_RUNTIME_TREE_WRITE_WATCH_H_
#define WICK_RUNTIME_TREE_WRITE_WATCH_H_

#include <algorithm>
#include <vector>

#include "ATen/core/Tensor.h"
#include "runtime/operation.h"

namespace wick::tree {

// Tells whether some tensors have been written in place.
class WriteWatch {
 public:
  void Start(const runtime::Stack& values) {
    for (const at::Tensor& tensor : TensorsIn(values))
      watched_.push_back({tensor});
    Resume();
  }

  // Writes since Stop do not count.
  void Resume() {
    for (auto& [tensor, version, copy] : watched_) {
      // One from inference mode has no version.
      if (tensor.is_inference()) {
        copy = tensor.clone();
      } else {
        version = tensor._version();
      }
    }
  }

  // Returns whether there has been a write so far.
  bool Stop() {
    for (const auto& [tensor, version, copy] : watched_) {
      has_seen_write_ |=
          copy.defined() ? !tensor.is_same_size(copy) ||
                               !tensor.allclose(copy, 0, 0, /*equal_nan=*/true)
                         : tensor._version() != version;
    }
    return has_seen_write_;
  }

  bool SharesMemoryWith(const runtime::Stack& values) const {
    return std::ranges::any_of(TensorsIn(values), [&](const at::Tensor& other) {
      return std::ranges::any_of(watched_, [&](const Watched& own) {
        return own.tensor.is_alias_of(other);
      });
    });
  }

 private:
  struct Watched {
    at::Tensor tensor;
    int64_t version = 0;
    at::Tensor copy;
  };

  static std::vector<at::Tensor> TensorsIn(const runtime::Stack& values) {
    std::vector<at::Tensor> tensors;
    for (const c10::IValue& value : values) {
      for (const c10::IValue& item :
           value.isList() ? value.toListRef() : c10::ArrayRef(value)) {
        if (item.isTensor()) tensors.push_back(item.toTensor());
      }
    }
    return tensors;
  }

  std::vector<Watched> watched_;
  bool has_seen_write_ = false;
};

}  // namespace wick::tree

#endif  // WICK_RUNTIME_TREE_WRITE_WATCH_H_
