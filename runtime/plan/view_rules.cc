#include <algorithm>
#include <numeric>

#include "runtime/plan/rule.h"
#include "runtime/plan/threads.h"

namespace wick::plan {
namespace {

using MaybeView = std::optional<View>;

// The rule of an operator that gives a new view of its first argument.
template <MaybeView (*kMake)(const View&, Arguments)>
Symbol ViewRule(Builder& builder, Arguments arguments) {
  const View* self = arguments[0].tensor();
  MaybeView view = self ? kMake(*self, arguments) : std::nullopt;
  if (!view || view->count() == 0) return {};
  return builder.Alias(*std::move(view));
}

// Fills in a size of -1. Null unless the sizes hold `count` elements.
std::optional<Dims> Inferred(Dims sizes, int64_t count) {
  for (int64_t size : sizes) {
    if (size == -1) continue;
    if (size < 1 || count % size != 0) return std::nullopt;
    count /= size;
  }
  const int64_t open = std::ranges::count(sizes, -1);
  if (open > 1 || (open == 0 && count != 1)) return std::nullopt;
  std::ranges::replace(sizes, -1, count);
  return sizes;
}

// Those in a list, or those of a tensor.
Dims SizesIn(const Symbol& argument) {
  if (argument.As<Symbol::List>()) return argument.dims();
  return argument.As<View>() ? argument.As<View>()->sizes : Dims();
}

MaybeView Same(const View& self, Arguments /*arguments*/) { return self; }

MaybeView ViewAs(const View& self, Arguments arguments) {
  const std::optional<Dims> sizes =
      Inferred(SizesIn(arguments[1]), self.count());
  return sizes ? Viewed(self, *sizes) : std::nullopt;
}

Symbol Reshaped(Builder& builder, const View& self, const Dims& wanted) {
  const std::optional<Dims> sizes = Inferred(wanted, self.count());
  if (!sizes) return {};
  MaybeView view = Viewed(self, *sizes);
  if (!view && self.is_float()) {
    view = Viewed(builder.Copy(self, ContiguousStrides(self.sizes)), *sizes);
  }
  return view ? builder.Alias(*std::move(view)) : Symbol();
}

Symbol Reshape(Builder& builder, Arguments arguments) {
  const View* self = arguments[0].tensor();
  return self ? Reshaped(builder, *self, SizesIn(arguments[1])) : Symbol();
}

Symbol Flatten(Builder& builder, Arguments arguments) {
  const View* self = arguments[0].tensor();
  if (self == nullptr) return {};
  const auto first = self->Wrap(arguments[1].integer()),
             last = self->Wrap(arguments[2].integer());
  if (!first || !last || *first > *last) return {};
  if (first == last) return *self;
  Dims sizes = self->sizes;
  sizes.erase(sizes.begin() + *first, sizes.begin() + *last);
  sizes[*first] = -1;
  return Reshaped(builder, *self, sizes);
}

MaybeView Unflatten(const View& self, Arguments arguments) {
  const auto dim = self.Wrap(arguments[1].integer());
  if (!dim) return std::nullopt;
  const auto parts = Inferred(arguments[2].dims(), self.sizes[*dim]);
  if (!parts || parts->empty()) return std::nullopt;
  Dims sizes = self.sizes;
  sizes.insert(sizes.erase(sizes.begin() + *dim), parts->begin(), parts->end());
  return Viewed(self, sizes);
}

MaybeView Swapped(View self, int64_t first, int64_t second) {
  const auto a = self.Wrap(first), b = self.Wrap(second);
  if (!a || !b) return std::nullopt;
  std::swap(self.sizes[*a], self.sizes[*b]);
  std::swap(self.strides[*a], self.strides[*b]);
  return self;
}

MaybeView Transpose(const View& self, Arguments arguments) {
  return Swapped(self, arguments[1].integer(), arguments[2].integer());
}

MaybeView TransposeMatrix(const View& self, Arguments /*arguments*/) {
  return self.rank() == 2 ? Swapped(self, 0, 1) : std::nullopt;
}

MaybeView Permute(const View& self, Arguments arguments) {
  Dims order = arguments[1].dims(), all(self.rank());
  for (int64_t& dim : order) dim = self.Wrap(dim).value_or(-1);
  std::iota(all.begin(), all.end(), 0);
  if (!std::ranges::is_permutation(order, all)) return std::nullopt;
  return Permuted(self, order);
}

MaybeView Unsqueeze(const View& self, Arguments arguments) {
  const auto dim = self.Wrap(arguments[1].integer(), 1);
  return dim ? MaybeView(Unsqueezed(self, *dim)) : std::nullopt;
}

MaybeView Squeeze(const View& self, Arguments arguments) {
  const auto dim = self.Wrap(arguments[1].integer());
  if (!dim) return std::nullopt;
  return self.sizes[*dim] == 1 ? WithoutDim(self, *dim) : self;
}

MaybeView Expand(const View& self, Arguments arguments) {
  Dims sizes = SizesIn(arguments[1]);
  const int64_t added = std::ssize(sizes) - self.rank();
  int64_t count = 1;
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    if (sizes[d] == -1 && added >= 0 && d >= added)
      sizes[d] = self.sizes[d - added];
    if (sizes[d] < 1 || __builtin_mul_overflow(count, sizes[d], &count)) {
      return std::nullopt;
    }
  }
  return Expanded(self, sizes);
}

MaybeView Part(const View& self, int64_t any_dim, int64_t start,
               int64_t length) {
  const auto dim = self.Wrap(any_dim);
  if (!dim) return std::nullopt;
  const int64_t size = self.sizes[*dim];
  if (start < 0) start += size;
  if (start < 0 || length < 1 || length > size - start) return std::nullopt;
  return Narrowed(self, *dim, start, length);
}

MaybeView Narrow(const View& self, Arguments arguments) {
  return Part(self, arguments[1].integer(), arguments[2].integer(),
              arguments[3].integer());
}

MaybeView Select(const View& self, Arguments arguments) {
  const int64_t dim = arguments[1].integer();
  MaybeView part = Part(self, dim, arguments[2].integer(), 1);
  return part ? WithoutDim(*std::move(part), *self.Wrap(dim)) : MaybeView();
}

MaybeView Slice(const View& self, Arguments arguments) {
  const auto dim = self.Wrap(arguments[1].integer());
  if (!dim) return std::nullopt;
  const int64_t size = self.sizes[*dim], step = arguments[4].integer();
  auto bound = [&](const Symbol& given, int64_t fallback) {
    const int64_t index = given.is_none() ? fallback : given.integer();
    return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  };
  const int64_t start = bound(arguments[2], 0), end = bound(arguments[3], size);
  if (step < 1 || step > size || end <= start) return std::nullopt;
  View view = Narrowed(self, *dim, start, DivideUp(end - start, step));
  view.strides[*dim] *= step;
  return view;
}

enum class Cut { kChunk, kSplit, kSizes, kUnbind };

template <Cut kCut>
Symbol Pieces(Builder& builder, Arguments arguments) {
  constexpr int64_t kMostPieces = 1024;
  const View* self = arguments[0].tensor();
  const auto dim = self ? self->Wrap(arguments.back().integer()) : std::nullopt;
  if (!dim) return {};
  const int64_t size = self->sizes[*dim];
  Dims lengths;
  if constexpr (kCut == Cut::kSizes) {
    lengths = arguments[1].dims();
  } else {
    int64_t length =
        kCut == Cut::kUnbind ? 1 : std::min(arguments[1].integer(), size);
    if (length < 1) return {};
    if (kCut == Cut::kChunk) length = DivideUp(size, length);
    if (size / length > kMostPieces) return {};
    lengths.assign(size / length, length);
    if (size % length > 0) lengths.push_back(size % length);
  }
  Symbol::List pieces;
  int64_t start = 0;
  for (int64_t length : lengths) {
    MaybeView part = Part(*self, *dim, start, length);
    if (!part) return {};
    if (kCut == Cut::kUnbind) part = WithoutDim(*std::move(part), *dim);
    pieces.emplace_back(builder.Alias(*std::move(part)));
    start += length;
  }
  return start == size ? Symbol(std::move(pieces)) : Symbol();
}

// A cast to the dtype that the tensor has gives the tensor itself.
Symbol Cast(Builder& /*builder*/, Arguments arguments) {
  const View* self = arguments[0].tensor();
  const auto* dtype = arguments[1].Constant<ir::DType>();
  const bool is_idle = self && dtype && *dtype == self->dtype &&
                       !arguments[3].flag() && arguments[4].is_none();
  return is_idle ? arguments[0] : Symbol();
}

constexpr Rule kRules[] = {
    {"aten._unsafe_view.default", ViewRule<ViewAs>},
    {"aten.alias.default", ViewRule<Same>},
    {"aten.chunk.default", Pieces<Cut::kChunk>},
    {"aten.expand.default", ViewRule<Expand>},
    {"aten.expand_as.default", ViewRule<Expand>},
    {"aten.flatten.using_ints", Flatten},
    {"aten.narrow.default", ViewRule<Narrow>},
    {"aten.permute.default", ViewRule<Permute>},
    {"aten.reshape.default", Reshape},
    {"aten.reshape_as.default", Reshape},
    {"aten.select.int", ViewRule<Select>},
    {"aten.slice.Tensor", ViewRule<Slice>},
    {"aten.split.Tensor", Pieces<Cut::kSplit>},
    {"aten.split.sizes", Pieces<Cut::kSizes>},
    {"aten.split_with_sizes.default", Pieces<Cut::kSizes>},
    {"aten.squeeze.dim", ViewRule<Squeeze>},
    {"aten.t.default", ViewRule<TransposeMatrix>},
    {"aten.to.dtype", Cast},
    {"aten.transpose.int", ViewRule<Transpose>},
    {"aten.unbind.int", Pieces<Cut::kUnbind>},
    {"aten.unflatten.int", ViewRule<Unflatten>},
    {"aten.unsqueeze.default", ViewRule<Unsqueeze>},
    {"aten.view.default", ViewRule<ViewAs>},
    {"aten.view_as.default", ViewRule<ViewAs>},
};

}  // namespace

std::span<const Rule> ViewRules() { return kRules; }

}  // namespace wick::plan
