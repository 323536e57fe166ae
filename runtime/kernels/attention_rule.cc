#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/kernels/rules.h"
#include "runtime/plan/threads.h"
#include "runtime/simd/attention.h"
#include "runtime/simd/product.h"

namespace wick::plan {
namespace {

using simd::Function;

// Numbers to add to the scores, with the queries side by side in memory.
View ConvertMask(Builder& builder, const View& mask) {
  if (builder.converted_mask && builder.converted_mask->first.SameAs(mask)) {
    return builder.converted_mask->second;
  }
  View source = mask;
  for (int64_t d = 0; d < 4; ++d) {
    if (source.strides[d] == 0) source.sizes[d] = 1;
  }
  source = Permuted(source, {0, 1, 3, 2});
  const View numbers = builder.New(source.sizes);
  if (source.is_float()) {
    builder.Compute(Function::kCopy, numbers, {source});
  } else {
    const View allowed = builder.New(source.sizes);
    builder.Compute(Function::kFromBool, allowed, {source});
    builder.Compute(Function::kWhere, numbers,
                    {allowed, 0.0, -std::numeric_limits<double>::infinity()});
  }
  View converted = *Expanded(Permuted(numbers, {0, 1, 3, 2}), mask.sizes);
  if (source.sizes[3] == 1) converted.strides[2] = 0;
  builder.converted_mask.emplace(mask, converted);
  return converted;
}

struct AttentionStep {
  void operator()(const Memory& memory) const {
    const int64_t width = simd::PanelWidth();
    const int64_t heads = query.sizes[1], queries = query.sizes[2];
    const int64_t keys = key.sizes[2], depth = key.sizes[3];
    const int64_t blocks = DivideUp(queries, width);
    const int64_t tasks = query.sizes[0] * heads * blocks;
    auto run = [&](int64_t task, int thread) {
      const int64_t first = task % blocks * width;
      const int64_t head = task / blocks % heads, batch = task / blocks / heads;
      const int64_t group = head / (heads / key.sizes[1]);
      auto at = [&](const View& view, int64_t own_head, int64_t row) {
        return memory.floats(view.address) + batch * view.strides[0] +
               own_head * view.strides[1] + row * view.strides[2];
      };
      simd::Attention work{.queries = std::min(width, queries - first),
                           .keys = keys,
                           .depth = depth,
                           .scale = scale,
                           .last_key = is_causal ? first : keys,
                           .query = at(query, head, first),
                           .key = at(key, group, 0),
                           .value = at(value, group, 0),
                           .output = at(output, head, first),
                           .query_stride = query.strides[2],
                           .key_stride = key.strides[2],
                           .value_stride = value.strides[2],
                           .output_stride = output.strides[2],
                           .mask = mask ? at(*mask, head, first) : nullptr,
                           .mask_key_stride = mask ? mask->strides[3] : 0,
                           .mask_query_step = mask ? mask->strides[2] : 0};
      float* scratch = memory.scratch(thread);
      if (work.mask_query_step > 1) {
        const simd::Rows rows{at(*mask, head, first), mask->strides[2],
                              mask->strides[3]};
        float* turned = scratch + (keys + depth) * width;
        simd::Apply(Function::kCopy, work.queries, keys, {turned, 1, width},
                    &rows);
        work.mask = turned;
        work.mask_key_stride = width;
        work.mask_query_step = 1;
      }
      simd::Attend(work, scratch);
    };
    ForEachTask(
        memory.threads, tasks,
        0.125 * tasks * std::clamp<int64_t>(queries, 8, width) * keys * depth,
        run);
  }

  View query, key, value, output;
  std::optional<View> mask;
  float scale;
  bool is_causal;
};

}  // namespace

// It covers what LibTorch gives to its fused kernel, whose strides it follows.
Symbol PlanAttention(Builder& builder, Arguments arguments) {
  const View *query = arguments[0].floats(), *key = arguments[1].floats(),
             *value = arguments[2].floats(), *mask = arguments[3].tensor();
  for (const View* view : {query, key, value}) {
    if (!view || view->rank() != 4 || view->strides[3] != 1) return {};
  }
  const Dims& sizes = query->sizes;
  const bool is_causal = arguments[5].flag(), has_groups = arguments[7].flag();
  if (key->sizes != value->sizes || key->sizes[0] != sizes[0] ||
      key->sizes[3] != sizes[3] || arguments[4].real() != 0.0 ||
      (has_groups ? sizes[1] % key->sizes[1] != 0
                  : sizes[1] != key->sizes[1])) {
    return {};
  }
  if (!(arguments[6].real().value_or(1) > 0)) return {};
  // Many rows that lie far apart would fight over a few sets of the cache.
  const bool packs = sizes[2] >= 128 && key->sizes[2] > 256;
  auto packed = [&](const View& view) {
    return packs && view.strides[2] != sizes[3]
               ? builder.Copy(view, ContiguousStrides(view.sizes))
               : view;
  };
  AttentionStep attention{
      *query,
      packed(*key),
      packed(*value),
      builder.New(sizes, *StridesIn(ir::Format::kPreserve, *query)),
      std::nullopt,
      static_cast<float>(arguments[6].real().value_or(1 / std::sqrt(sizes[3]))),
      is_causal};
  if (sizes[3] > 1 && attention.output.strides[3] != 1) return {};
  if (!arguments[3].is_none()) {
    if (!mask || is_causal || (mask->rank() != 2 && mask->rank() != 4) ||
        !(mask->is_float() || mask->dtype == ir::DType::kBool)) {
      return {};
    }
    const auto whole =
        Expanded(*mask, {sizes[0], sizes[1], sizes[2], key->sizes[2]});
    if (!whole) return {};
    // What no two heads share is turned block by block, as it is used.
    const bool is_shared = sizes[1] > 1 && whole->strides[1] == 0;
    attention.mask =
        mask->is_float() && !is_shared ? *whole : ConvertMask(builder, *whole);
  }
  builder.Add(
      {attention,
       {query->address.buffer, attention.key.address.buffer,
        attention.value.address.buffer, attention.output.address.buffer,
        attention.mask ? attention.mask->address.buffer : -1},
       ((mask ? 2 : 1) * key->sizes[2] + sizes[3]) * simd::PanelWidth()});
  return attention.output;
}

}  // namespace wick::plan
