#include <algorithm>
#include <vector>

#include "runtime/plan/rule.h"

namespace wick::plan {
namespace {

using simd::Function;

std::optional<Dims> StridesFor(const Symbol& format, const View& view) {
  const auto* named = format.Constant<ir::Format>();
  if (named == nullptr && !format.is_none()) return std::nullopt;
  return StridesIn(named ? *named : ir::Format::kPreserve, view);
}

Symbol Contiguous(Builder& builder, Arguments arguments) {
  const View* self = arguments[0].tensor();
  const auto* format = arguments[1].Constant<ir::Format>();
  if (!self || !format || *format == ir::Format::kPreserve) return {};
  const std::optional<Dims> strides = StridesIn(*format, *self);
  if (!strides || !(self->is_float() || self->HasStrides(*strides))) return {};
  return builder.WithStrides(*self, *strides);
}

Symbol Clone(Builder& builder, Arguments arguments) {
  const View* self = arguments[0].floats();
  const auto strides = self ? StridesFor(arguments[1], *self) : std::nullopt;
  return strides ? builder.Copy(*self, *strides) : Symbol();
}

// The arguments are the tensor, any others, and five options that end in the
// format. The result's type shows what the dtype and the device were.
template <int kValue>
Symbol FilledLike(Builder& builder, Arguments arguments) {
  const View* self = arguments[0].floats();
  const auto strides =
      self ? StridesFor(arguments.back(), *self) : std::nullopt;
  if (!strides || arguments[4].flag()) return {};
  View result = builder.New(self->sizes, *strides);
  builder.Compute(Function::kCopy, result, {kValue});
  return result;
}

Symbol CopyInto(Builder& builder, Arguments arguments) {
  const View *self = arguments[0].floats(), *source = arguments[1].floats();
  const bool fits =
      self && source && builder.Overwrite(Function::kCopy, *self, {*source});
  return fits ? arguments[0] : Symbol();
}

Symbol Joined(Builder& builder, const std::vector<View>& parts,
              int64_t any_dim) {
  if (parts.empty()) return {};
  // `cat` passes over these, whatever the others' rank.
  auto is_skipped = [](const View& part) { return part.sizes == Dims{0}; };
  const auto model = std::ranges::find_if_not(parts, is_skipped);
  const auto dim = model == parts.end() ? std::nullopt : model->Wrap(any_dim);
  if (!dim) return {};
  View whole = *model;
  whole.sizes[*dim] = 0;
  ir::Format format = SuggestedFormat(parts[0]);
  for (const View& part : parts) {
    if (SuggestedFormat(part) != format) format = ir::Format::kContiguous;
    if (!part.is_float()) return {};
    if (is_skipped(part)) continue;
    if (part.rank() != whole.rank()) return {};
    whole.sizes[*dim] += part.sizes[*dim];
    if (Narrowed(whole, *dim, 0, part.sizes[*dim]).sizes != part.sizes)
      return {};
  }
  if (whole.count() == 0) return {};
  whole = builder.New(whole.sizes, *StridesIn(format, whole));
  int64_t start = 0;
  for (const View& part : parts) {
    if (part.count() == 0) continue;
    builder.Compute(Function::kCopy,
                    Narrowed(whole, *dim, start, part.sizes[*dim]), {part});
    start += part.sizes[*dim];
  }
  return whole;
}

std::vector<View> ViewsIn(const Symbol& list) {
  std::vector<View> views;
  for (const Symbol& item : *list.As<Symbol::List>()) {
    if (!item.As<View>()) return {};
    views.push_back(*item.As<View>());
  }
  return views;
}

Symbol Concatenate(Builder& builder, Arguments arguments) {
  return Joined(builder, ViewsIn(arguments[0]), arguments[1].integer());
}

Symbol Stack(Builder& builder, Arguments arguments) {
  std::vector<View> parts = ViewsIn(arguments[0]);
  if (parts.empty()) return {};
  const auto dim = parts[0].Wrap(arguments[1].integer(), 1);
  const Dims sizes = parts[0].sizes;
  for (const View& part : parts) {
    if (!dim || part.sizes != sizes || part.count() == 0) return {};
  }
  if (*dim == parts[0].rank()) {
    for (View& part : parts) part = Unsqueezed(part, *dim);
    return Joined(builder, parts, *dim);
  }
  // LibTorch joins them as they are, and splits that dimension afterwards.
  const Symbol joined = Joined(builder, parts, *dim);
  Dims stacked = sizes;
  stacked.insert(stacked.begin() + *dim, std::ssize(parts));
  const auto view = joined ? Viewed(*joined.tensor(), stacked) : std::nullopt;
  return view ? builder.Alias(*view) : Symbol();
}

constexpr Rule kRules[] = {
    {"aten.cat.default", Concatenate},
    {"aten.clone.default", Clone},
    {"aten.concat.default", Concatenate},
    {"aten.contiguous.default", Contiguous},
    {"aten.copy_.default", CopyInto},
    {"aten.ones_like.default", FilledLike<1>},
    {"aten.stack.default", Stack},
    {"aten.zeros_like.default", FilledLike<0>},
};

}  // namespace

std::span<const Rule> CopyRules() { return kRules; }

}  // namespace wick::plan
