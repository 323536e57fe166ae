#include "passes/analysis/cost/views.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>

#include "ir/effects.h"
#include "ir/operators.h"
#include "ir/size_symbols.h"

namespace wick::analysis {
namespace {

using Sizes = std::vector<int64_t>;

// Whether a view is possible rarely depends on sizes, unless they are 1.
Sizes SampleSizes(const ir::Type& type) {
  constexpr int64_t kSample = 96;
  Sizes sizes;
  sizes.reserve(type.rank());
  for (const ir::SizeExpr& size : type.sizes()) {
    const ir::SizeExpr sample = ir::Substitute(
        size, [](const std::string&) { return ir::SizeExpr(kSample); });
    sizes.push_back(std::max<int64_t>(sample.constant().value_or(kSample), 1));
  }
  return sizes;
}

// It may wrap around, since strides are only compared.
int64_t Times(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) *
                              static_cast<uint64_t>(b));
}

// Without gaps, and with the dimensions in the order that `like` has them.
Strides Dense(const Sizes& sizes, const Strides& like = {}) {
  std::vector<size_t> order(sizes.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (like.size() == sizes.size() && std::ranges::count(like, 0) == 0) {
    std::ranges::stable_sort(order, {}, [&](size_t d) { return like[d]; });
  }
  Strides strides(sizes.size());
  int64_t next = 1;
  for (const size_t d : order) {
    strides[d] = std::exchange(next, Times(next, sizes[d]));
  }
  return strides;
}

Strides ChannelsLast(const Sizes& sizes) {
  Strides order(sizes.size());
  std::iota(order.rbegin(), order.rend(), 2);
  if (order.size() > 1) order[1] = 1;
  return Dense(sizes, order);
}

bool AreAlike(const Sizes& sizes, const Strides& a, const Strides& b) {
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] != 1 && a[d] != b[d]) return false;
  }
  return true;
}

// The strides under which the same memory has another shape, if there are any.
std::optional<Strides> Reshaped(const Sizes& sizes, const Strides& strides,
                                const Sizes& shape) {
  // Runs of dimensions that act as one, from the last: size and stride.
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (size_t d = sizes.size(); d-- > 0;) {
    if (sizes[d] == 1) continue;
    if (!runs.empty() &&
        strides[d] == Times(runs.back().first, runs.back().second)) {
      runs.back().first = Times(runs.back().first, sizes[d]);
    } else {
      runs.emplace_back(sizes[d], strides[d]);
    }
  }
  if (runs.size() == 1 && runs[0].second == 1) return Dense(shape);
  Strides result(shape.size());
  auto run = runs.begin();
  int64_t next = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    result[d] = next;
    if (shape[d] == 1) continue;
    if (run == runs.end() || run->first % shape[d] != 0) return std::nullopt;
    result[d] = run->second;
    next = run->second = Times(run->second, shape[d]);
    run->first /= shape[d];
    if (run->first == 1) ++run;
  }
  return result;
}

bool IsAnyOf(std::string_view name,
             std::initializer_list<std::string_view> names) {
  return name.starts_with("aten.") &&
         std::ranges::count(names, name.substr(5)) > 0;
}

Strides StridesOfView(const ir::Node& node, const Sizes& sizes, Strides strides,
                      const Sizes& shape) {
  const std::string_view name = ir::BaseNameOf(node);
  const auto rank = static_cast<int64_t>(sizes.size());
  if (rank == 0) return {};
  const auto wrap = [&](int64_t dim) { return (dim % rank + rank) % rank; };
  const auto dim = [&](std::string_view argument, int64_t absent) {
    const auto* given = ir::ArgumentOf(node, argument).As<int64_t>();
    return wrap(given != nullptr ? *given : absent);
  };
  if (IsAnyOf(name, {"transpose", "swapdims", "t", "mT"})) {
    std::swap(strides[dim("dim0", -2)], strides[dim("dim1", -1)]);
  } else if (name == "aten.numpy_T") {
    std::ranges::reverse(strides);
  } else if (name == "aten.permute") {
    const Strides before = strides;
    const Sizes dims = ir::ArgumentOf(node, "dims").AsInts().value_or(Sizes());
    for (size_t d = 0; d < std::min(dims.size(), strides.size()); ++d) {
      strides[d] = before[wrap(dims[d])];
    }
  } else if (name == "aten.movedim") {
    const int64_t moved = strides[dim("source", 0)];
    strides.erase(strides.begin() + dim("source", 0));
    strides.insert(strides.begin() + dim("destination", 0), moved);
  } else if (IsAnyOf(name, {"select", "unbind"})) {
    strides.erase(strides.begin() + dim("dim", 0));
  } else if (name == "aten.slice") {
    const auto* step = ir::ArgumentOf(node, "step").As<int64_t>();
    int64_t& stride = strides[dim("dim", 0)];
    stride = Times(stride, step != nullptr ? *step : 2);
  } else if (IsAnyOf(name, {"expand", "expand_as", "broadcast_to"})) {
    strides.insert(strides.begin(),
                   shape.size() - std::min(shape.size(), sizes.size()), 0);
    for (size_t d = 1; d <= std::min(shape.size(), sizes.size()); ++d) {
      if (sizes[sizes.size() - d] != shape[shape.size() - d])
        strides[shape.size() - d] = 0;
    }
  } else if (sizes != shape &&
             !IsAnyOf(name, {"narrow", "split", "split_with_sizes", "chunk"})) {
    return Reshaped(sizes, strides, shape).value_or(Strides());
  }
  return strides;
}

}  // namespace

Placement PlaceResult(const ir::Node& node, size_t result, TypeLookup type_of,
                      const Strides& first_strides) {
  const ir::Effects effects = ir::EffectsOf(node);
  const ir::Value* first =
      node.operands().empty() ? nullptr : node.operand(0).value();
  const ir::Type& type = type_of(node.result(result));
  if (effects.is_opaque) return {};
  if (first == nullptr || !type_of(first).is_tensor()) {
    // Such as `meshgrid`, and what only serves gradients.
    return {effects.aliased.empty() || type.is_tensor()};
  }
  const ir::Type& input = type_of(first);
  const Sizes sizes = SampleSizes(input), shape = SampleSizes(type);
  const Strides strides =
      first_strides.size() == sizes.size() ? first_strides : Dense(sizes);
  const std::string_view name = ir::BaseNameOf(node);
  const ir::OperatorSchema& schema = *ir::FindOperator(node.name());
  const auto* format = ir::ArgumentOf(node, "memory_format").As<ir::Format>();
  const bool has_format = format != nullptr && *format != ir::Format::kPreserve;
  const Strides wanted = has_format && *format != ir::Format::kContiguous
                             ? ChannelsLast(shape)
                             : Dense(shape);

  if (IsAnyOf(name, {"reshape", "reshape_as", "flatten", "ravel"})) {
    std::optional<Strides> view = Reshaped(sizes, strides, shape);
    return {!view, std::move(view).value_or(Strides())};
  }
  if (sizes == shape && IsAnyOf(name, {"contiguous", "to", "type_as"})) {
    const bool is_ordered = has_format || name == "aten.contiguous";
    const bool converts = input.dtype() != type.dtype() ||
                          input.device() != type.device() ||
                          ir::ArgumentOf(node, "copy") == true;
    if (!converts && (!is_ordered || AreAlike(sizes, strides, wanted)))
      return {false, strides};
    return {true, is_ordered ? wanted : Dense(shape, strides)};
  }
  const bool is_view =
      !effects.aliased.empty() &&
      (schema.arguments[0].is_aliased || !effects.written.empty() ||
       !effects.may_copy || ir::ArgumentOf(node, "train") == false ||
       name.starts_with("aten.atleast_"));
  if (is_view) return {false, StridesOfView(node, sizes, strides, shape)};
  if (node.IsOperator(ir::kTunedConvolution))
    return {true, ChannelsLast(shape)};
  if (has_format) return {true, wanted};
  const bool follows_input = schema.is_pointwise || name.ends_with("_like") ||
                             name.ends_with("attention") ||
                             name.ends_with("dropout") ||
                             name == "aten._to_copy";
  if (follows_input) return {true, Dense(shape, strides)};
  // Convolutions, pooling and their kin keep channels last.
  const bool is_image = sizes.size() > 3 && shape.size() == sizes.size() &&
                        (name.ends_with('d') || name == "aten.batch_norm");
  const bool stays = is_image &&
                     AreAlike(sizes, strides, ChannelsLast(sizes)) &&
                     !AreAlike(sizes, strides, Dense(sizes));
  return {true, stays ? ChannelsLast(shape) : Strides()};
}

}  // namespace wick::analysis
