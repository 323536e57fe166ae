#ifndef WICK_IR_CHECKPOINT_ASSEMBLED_WEIGHT_H_
#define WICK_IR_CHECKPOINT_ASSEMBLED_WEIGHT_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "ir/weight.h"

namespace wick::ir {

// A stored tensor, and where its elements lie in a dense weight.
struct WeightPart {
  HostTensor tensor;
  int64_t offset = 0;
  std::vector<int64_t> strides;
};

// The numbers of a weight that a checkpoint holds in another dtype, in parts or
// out of alignment. Any other is used where it lies.
//
// They are put together when they are first asked for. A large weight goes into
// a mapped temporary file, so that ReleaseMappedPages works on it too. The
// parts must be convertible to `dtype`, and lie within `sizes`.
std::shared_ptr<const WeightData> AssembleWeight(DType dtype,
                                                 std::vector<int64_t> sizes,
                                                 std::vector<WeightPart> parts);

}  // namespace wick::ir

#endif  // WICK_IR_CHECKPOINT_ASSEMBLED_WEIGHT_H_
