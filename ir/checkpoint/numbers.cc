#include "ir/checkpoint/numbers.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "c10/util/BFloat16.h"
#include "c10/util/Half.h"
#include "ir/support/resident_pages.h"
#include "ir/support/status_macros.h"

namespace wick::ir {
namespace {

constexpr int64_t kSliceElements = int64_t{1} << 20;

// One line along the last dimension. Steps count bytes.
struct Line {
  const char* from;
  int64_t from_step;
  char* to;
  int64_t to_step;
  int64_t count;
};

template <typename From, typename To>
void Convert(const Line line) {
  for (int64_t i = 0; i < line.count; ++i) {
    From given;
    std::memcpy(&given, line.from + i * line.from_step, sizeof given);
    using Wide = std::conditional_t<std::is_same_v<To, double>, double, float>;
    const To converted(static_cast<Wide>(given));
    std::memcpy(line.to + i * line.to_step, &converted, sizeof converted);
  }
}

template <typename Visit>
void WithFloatType(DType dtype, Visit visit) {
  if (dtype == DType::kF16) visit(c10::Half());
  if (dtype == DType::kBF16) visit(c10::BFloat16());
  if (dtype == DType::kF32) visit(0.0F);
  if (dtype == DType::kF64) visit(0.0);
}

void CopyLine(DType from, DType to, const Line& line) {
  const int64_t width = ByteWidthOf(to);
  if (from != to) {
    WithFloatType(from, [&]<typename From>(From) {
      WithFloatType(to, [&]<typename To>(To) { Convert<From, To>(line); });
    });
  } else if (line.from_step == width && line.to_step == width) {
    std::memcpy(line.to, line.from, line.count * width);
  } else {
    for (int64_t i = 0; i < line.count; ++i) {
      std::memcpy(line.to + i * line.to_step, line.from + i * line.from_step,
                  width);
    }
  }
}

void CopyFrom(size_t dim, const HostTensor& tensor, const char* from,
              DType dtype, std::span<const int64_t> strides, char* to) {
  const int64_t count = tensor.sizes[dim];
  const int64_t from_step = tensor.strides[dim] * ByteWidthOf(tensor.dtype);
  const int64_t to_step = strides[dim] * ByteWidthOf(dtype);
  if (dim + 1 == tensor.sizes.size())
    return CopyLine(tensor.dtype, dtype, {from, from_step, to, to_step, count});
  for (int64_t i = 0; i < count; ++i) {
    CopyFrom(dim + 1, tensor, from + i * from_step, dtype, strides,
             to + i * to_step);
  }
}

}  // namespace

int64_t ByteCountOf(DType dtype, std::span<const int64_t> sizes) {
  int64_t count = ByteWidthOf(dtype);
  for (const int64_t size : sizes) count *= size;
  return count;
}

std::vector<int64_t> DenseStrides(std::span<const int64_t> sizes) {
  std::vector<int64_t> strides(sizes.size(), 1);
  for (size_t d = sizes.size(); d > 1; --d)
    strides[d - 2] = strides[d - 1] * std::max<int64_t>(sizes[d - 1], 1);
  return strides;
}

bool CanConvert(DType from, DType to) {
  auto is_wide_float = [](DType dtype) {
    return dtype >= DType::kF16 && dtype <= DType::kF64;
  };
  return from == to || (is_wide_float(from) && is_wide_float(to));
}

void CopyNumbers(const HostTensor& from, DType dtype,
                 std::span<const int64_t> strides, char* to) {
  if (ByteCountOf(dtype, from.sizes) == 0) return;
  const char* first =
      from.storage.data() + from.offset * ByteWidthOf(from.dtype);
  if (from.sizes.empty())
    return CopyLine(from.dtype, dtype, {first, 0, to, 0, 1});
  CopyFrom(0, from, first, dtype, strides, to);
}

std::vector<char> BytesOf(const HostTensor& tensor, DType dtype) {
  std::vector<char> bytes(ByteCountOf(dtype, tensor.sizes));
  CopyNumbers(tensor, dtype, DenseStrides(tensor.sizes), bytes.data());
  return bytes;
}

HostTensor SliceOf(HostTensor tensor, int64_t first, int64_t count) {
  if (tensor.sizes.empty()) return tensor;
  tensor.offset += first * tensor.strides[0];
  tensor.sizes[0] = count;
  return tensor;
}

absl::Status ForEachSlice(
    const HostTensor& tensor,
    absl::FunctionRef<absl::Status(const HostTensor&, int64_t)> visit) {
  WICK_ASSIGN_OR_RETURN(const std::string_view extent, tensor.Extent());
  if (extent.empty()) return absl::OkStatus();
  if (tensor.sizes.empty()) return visit(tensor, 0);
  const int64_t length = tensor.sizes[0];
  const int64_t step =
      std::max<int64_t>(kSliceElements / DenseStrides(tensor.sizes)[0], 1);
  for (int64_t first = 0; first < length; first += step) {
    const HostTensor slice =
        SliceOf(tensor, first, std::min(step, length - first));
    WICK_RETURN_IF_ERROR(visit(slice, first));
    ReleaseMappedPages(slice.Extent().value());
  }
  // A fault also maps the pages around it, some of which were released before.
  ReleaseMappedPages(extent);
  return absl::OkStatus();
}

bool AreEqualAs(const HostTensor& a, const HostTensor& b, DType dtype) {
  if (a.sizes != b.sizes) return false;
  if (a.dtype == b.dtype && a.storage.data() == b.storage.data() &&
      a.offset == b.offset && a.strides == b.strides) {
    return true;
  }
  auto compare = [&](const HostTensor& ours, int64_t first) {
    const HostTensor theirs =
        SliceOf(b, first, ours.sizes.empty() ? 1 : ours.sizes[0]);
    const bool is_equal = BytesOf(ours, dtype) == BytesOf(theirs, dtype);
    ReleaseMappedPages(theirs.Extent().value());
    return is_equal ? absl::OkStatus() : absl::CancelledError();
  };
  return ForEachSlice(a, compare).ok();
}

}  // namespace wick::ir
