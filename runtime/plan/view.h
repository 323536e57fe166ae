#ifndef WICK_RUNTIME_PLAN_VIEW_H_
#define WICK_RUNTIME_PLAN_VIEW_H_

#include <cstdint>
#include <optional>
#include <span>

#include "absl/container/inlined_vector.h"
#include "ir/dtype.h"
#include "ir/operand.h"

// A plan gives each tensor the strides that LibTorch's operator would, since
// they decide whether a later `view` fails or a `reshape` copies.
namespace wick::plan {

using Dims = absl::InlinedVector<int64_t, 5>;

// Where a tensor starts, in elements.
struct Address {
  int buffer = -1;
  int64_t offset = 0;

  friend bool operator==(const Address&, const Address&) = default;
};

// A tensor whose numbers do not exist yet.
struct View {
  int64_t rank() const { return static_cast<int64_t>(sizes.size()); }
  int64_t count() const;
  bool is_float() const { return dtype == ir::DType::kF32; }
  // Whether it lies in memory as `dense` strides say, sizes of 1 aside.
  bool HasStrides(const Dims& dense) const;
  bool IsContiguous() const;
  // Whether its elements fill their memory, in any order.
  bool IsDense() const;
  bool SameAs(const View& other) const {
    return address == other.address && sizes == other.sizes &&
           strides == other.strides;
  }
  // `dim` from the front, if it is one. `extra` counts dimensions to be added.
  std::optional<int64_t> Wrap(int64_t dim, int64_t extra = 0) const;

  Address address;
  ir::DType dtype = ir::DType::kF32;
  Dims sizes;
  Dims strides;
  // Views with one number are one tensor object. 0 is that of an input or a
  // weight itself.
  int identity = 0;
};

Dims ContiguousStrides(const Dims& sizes);
Dims ChannelsLastStrides(const Dims& sizes);
// Null if the format does not suit the rank.
std::optional<Dims> StridesIn(ir::Format format, const View& view);
// The format that operators such as `cat` take a tensor to be in.
ir::Format SuggestedFormat(const View& view);
// Those of an elementwise result. A null operand is a number.
Dims ElementwiseStrides(const Dims& sizes,
                        std::span<const View* const> operands);

// Each is null where LibTorch would fail.
std::optional<Dims> Broadcast(const Dims& a, const Dims& b);
std::optional<View> Expanded(const View& view, const Dims& sizes);
std::optional<View> Viewed(const View& view, const Dims& sizes);

// These take dimensions from the front, and valid bounds.
View Narrowed(View view, int64_t dim, int64_t start, int64_t length);
View Unsqueezed(View view, int64_t dim);
View WithoutDim(View view, int64_t dim);
View Permuted(const View& view, const Dims& order);

}  // namespace wick::plan

#endif  // WICK_RUNTIME_PLAN_VIEW_H_
