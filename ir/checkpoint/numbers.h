#ifndef WICK_IR_CHECKPOINT_NUMBERS_H_
#define WICK_IR_CHECKPOINT_NUMBERS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ir/weight.h"

// Goes through the numbers of tensors that may be larger than memory.
namespace wick::ir {

int64_t ByteCountOf(DType dtype, std::span<const int64_t> sizes);
std::vector<int64_t> DenseStrides(std::span<const int64_t> sizes);

// True for one dtype, and among float16, bfloat16, float32 and float64.
bool CanConvert(DType from, DType to);

// Copies to memory with that dtype and those strides, and rounds as PyTorch
// does. Neither side need be aligned.
void CopyNumbers(const HostTensor& from, DType dtype,
                 std::span<const int64_t> strides, char* to);

// A dense copy.
std::vector<char> BytesOf(const HostTensor& tensor, DType dtype);

// Visits a few MB at a time, as slices of the first dimension, each with the
// index where it starts. Mapped pages are released behind it.
absl::Status ForEachSlice(
    const HostTensor& tensor,
    absl::FunctionRef<absl::Status(const HostTensor&, int64_t)> visit);

// `count` items of the first dimension.
HostTensor SliceOf(HostTensor tensor, int64_t first, int64_t count);

// Whether they have one shape, and the same bytes once they are of `dtype`.
bool AreEqualAs(const HostTensor& a, const HostTensor& b, DType dtype);

}  // namespace wick::ir

#endif  // WICK_IR_CHECKPOINT_NUMBERS_H_
