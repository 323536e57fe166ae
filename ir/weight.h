#ifndef WICK_IR_WEIGHT_H_
#define WICK_IR_WEIGHT_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/type.h"

namespace wick::ir {

// A strided tensor in host memory. Offset and strides count elements.
struct HostTensor {
  DType dtype = DType::kF32;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  int64_t offset = 0;
  std::string_view storage;
  std::shared_ptr<const void> owner;  // Keeps `storage` alive.

  // The bytes from the first element to the end of the last. Fails if the
  // tensor does not lie within its storage.
  absl::StatusOr<std::string_view> Extent() const;
};

// A weight's numbers: a live tensor, or a part of a mapped file. Nothing in
// wick writes to them, so programs share them freely.
class WeightData {
 public:
  virtual ~WeightData() = default;

  // A live tensor can stop being of its weight's type, as by `model.half()`.
  virtual bool IsOfType(const Type& type) const = 0;
  // Copies only if the numbers are not in host memory.
  virtual absl::StatusOr<HostTensor> ToHost() const = 0;
  // A private copy if someone else could write to the numbers, and else null.
  virtual std::shared_ptr<const WeightData> Snapshot() const = 0;
};

// For memory that nobody else writes to.
std::shared_ptr<const WeightData> MakeWeightData(HostTensor tensor);

struct Weight {
  Type type;                               // A tensor with constant sizes.
  std::shared_ptr<const WeightData> data;  // Null until it is bound.
};

}  // namespace wick::ir

#endif  // WICK_IR_WEIGHT_H_
