#include "runtime/plan/view.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ATen/TensorUtils.h"
#include "c10/core/Contiguity.h"
#include "c10/core/MemoryFormat.h"
#include "c10/util/accumulate.h"

namespace wick::plan {
namespace {

c10::IntArrayRef Ref(const Dims& dims) { return {dims.data(), dims.size()}; }

// `order` runs from the fastest dimension to the slowest.
Dims DenseStrides(const Dims& sizes, const Dims& order) {
  Dims strides(sizes.size());
  int64_t step = 1;
  for (int64_t d : order) strides[d] = std::exchange(step, step * sizes[d]);
  return strides;
}

// The order in which TensorIterator walks: the first operand that can tell two
// dimensions apart decides.
Dims WalkingOrder(const Dims& sizes, std::span<const View* const> operands) {
  const auto rank = static_cast<int64_t>(sizes.size());
  auto stride = [&](const View* view, int64_t d) -> int64_t {
    const int64_t own = view ? d - (rank - view->rank()) : -1;
    return own < 0 || view->sizes[own] != sizes[d] ? 0 : view->strides[own];
  };
  auto compare = [&](int64_t a, int64_t b) {
    for (const View* view : operands) {
      const int64_t first = stride(view, a), second = stride(view, b);
      if (first == 0 || second == 0) continue;
      if (first != second) return first < second ? -1 : 1;
      if (sizes[a] > sizes[b]) return 1;
    }
    return 0;
  };
  Dims order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  for (int64_t next = 1; next < rank; ++next) {
    for (int64_t moving = next, other = next - 1; other >= 0; --other) {
      const int verdict = compare(order[other], order[moving]);
      if (verdict < 0) break;
      if (verdict > 0)
        std::swap(order[other], order[std::exchange(moving, other)]);
    }
  }
  return order;
}

}  // namespace

int64_t View::count() const { return c10::multiply_integers(sizes); }

bool View::HasStrides(const Dims& dense) const {
  for (int64_t d = 0; d < rank(); ++d) {
    if (sizes[d] != 1 && strides[d] != dense[d]) return false;
  }
  return true;
}

bool View::IsContiguous() const { return HasStrides(ContiguousStrides(sizes)); }

bool View::IsDense() const {
  return c10::_compute_non_overlapping_and_dense(Ref(sizes), Ref(strides));
}

std::optional<int64_t> View::Wrap(int64_t dim, int64_t extra) const {
  const int64_t all = rank() + extra;
  if (dim < -all || dim >= all) return std::nullopt;
  return dim < 0 ? dim + all : dim;
}

Dims ContiguousStrides(const Dims& sizes) {
  Dims strides(sizes.size());
  int64_t step = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    strides[d] = std::exchange(step, step * sizes[d]);
  }
  return strides;
}

Dims ChannelsLastStrides(const Dims& sizes) {
  Dims order = {1};
  for (size_t d = sizes.size() - 1; d > 1; --d) order.push_back(d);
  order.push_back(0);
  return DenseStrides(sizes, order);
}

std::optional<Dims> StridesIn(ir::Format format, const View& view) {
  using enum ir::Format;
  if (format == kContiguous) return ContiguousStrides(view.sizes);
  if (format == kPreserve) {
    const View* only[] = {&view};
    return view.IsDense()
               ? view.strides
               : DenseStrides(view.sizes, WalkingOrder(view.sizes, only));
  }
  if ((format == kChannelsLast && view.rank() == 4) ||
      (format == kChannelsLast3d && view.rank() == 5)) {
    return ChannelsLastStrides(view.sizes);
  }
  return std::nullopt;
}

ir::Format SuggestedFormat(const View& view) {
  const c10::IntArrayRef sizes = Ref(view.sizes), strides = Ref(view.strides);
  if (c10::is_channels_last_strides_2d(sizes, strides)) {
    return ir::Format::kChannelsLast;
  }
  return c10::is_channels_last_strides_3d(sizes, strides)
             ? ir::Format::kChannelsLast3d
             : ir::Format::kContiguous;
}

Dims ElementwiseStrides(const Dims& sizes,
                        std::span<const View* const> operands) {
  auto all = [&](auto holds) {
    return std::ranges::all_of(operands, [&](const View* view) {
      return view != nullptr && view->sizes == sizes && holds(*view);
    });
  };
  if (all([](const View& view) { return view.IsContiguous(); })) {
    return ContiguousStrides(sizes);
  }
  if (sizes.size() == 4 && all([&](const View& view) {
        return view.HasStrides(ChannelsLastStrides(sizes));
      })) {
    return ChannelsLastStrides(sizes);
  }
  if (all([&](const View& view) {
        return view.IsDense() && view.strides == operands[0]->strides;
      })) {
    return operands[0]->strides;
  }
  return DenseStrides(sizes, WalkingOrder(sizes, operands));
}

std::optional<Dims> Broadcast(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return Broadcast(b, a);
  Dims sizes = a;
  for (size_t d = 0; d < b.size(); ++d) {
    int64_t& size = sizes[d + a.size() - b.size()];
    if (size == 1) size = b[d];
    if (b[d] != 1 && b[d] != size) return std::nullopt;
  }
  return sizes;
}

std::optional<View> Expanded(const View& view, const Dims& sizes) {
  if (sizes.size() < view.sizes.size()) return std::nullopt;
  if (view.rank() == 0) {
    return View{view.address, view.dtype, sizes, Dims(sizes.size(), 0)};
  }
  View result = view;
  while (result.sizes.size() < sizes.size()) {
    result = Unsqueezed(std::move(result), 0);
  }
  const int64_t added = result.rank() - view.rank();
  for (int64_t d = result.rank(); d-- > 0;) {
    if (d < added)
      result.strides[d] = result.sizes[d + 1] * result.strides[d + 1];
    if (sizes[d] == result.sizes[d]) continue;
    if (result.sizes[d] != 1) return std::nullopt;
    result.sizes[d] = sizes[d];
    result.strides[d] = 0;
  }
  return result;
}

std::optional<View> Viewed(const View& view, const Dims& sizes) {
  const std::optional<at::DimVector> strides = at::detail::computeStride(
      Ref(view.sizes), Ref(view.strides), at::DimVector(Ref(sizes)));
  if (!strides) return std::nullopt;
  return View{view.address, view.dtype, sizes,
              Dims(strides->begin(), strides->end())};
}

View Narrowed(View view, int64_t dim, int64_t start, int64_t length) {
  view.address.offset += start * view.strides[dim];
  view.sizes[dim] = length;
  return view;
}

View Unsqueezed(View view, int64_t dim) {
  const int64_t stride =
      dim == view.rank() ? 1 : view.sizes[dim] * view.strides[dim];
  view.sizes.insert(view.sizes.begin() + dim, 1);
  view.strides.insert(view.strides.begin() + dim, stride);
  return view;
}

View WithoutDim(View view, int64_t dim) {
  view.sizes.erase(view.sizes.begin() + dim);
  view.strides.erase(view.strides.begin() + dim);
  return view;
}

View Permuted(const View& view, const Dims& order) {
  View result = view;
  for (int64_t d = 0; d < view.rank(); ++d) {
    result.sizes[d] = view.sizes[order[d]];
    result.strides[d] = view.strides[order[d]];
  }
  return result;
}

}  // namespace wick::plan
