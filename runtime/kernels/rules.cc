#include "runtime/kernels/rules.h"

#include "absl/container/flat_hash_map.h"

namespace wick::plan {
namespace {

constexpr Rule kKernelRules[] = {
    {"aten.bmm.default", PlanBmm},
    {"aten.matmul.default", PlanMatmul},
    {"aten.max_pool2d.default", PlanMaxPool},
    {"aten.scaled_dot_product_attention.default", PlanAttention},
    {"wick.convolution.default", PlanConvolution},
    {"wick.linear.default", PlanLinear},
};

}  // namespace

KnownRule FindRule(std::string_view name) {
  static const auto& known = *[] {
    auto* all = new absl::flat_hash_map<std::string_view, KnownRule>();
    for (const Rule& rule : ViewRules()) (*all)[rule.name] = {&rule, false};
    for (std::span<const Rule> rules :
         {CopyRules(), ElementwiseRules(), ReductionRules(),
          std::span<const Rule>(kKernelRules)}) {
      for (const Rule& rule : rules) (*all)[rule.name] = {&rule, true};
    }
    return all;
  }();
  const auto found = known.find(name);
  return found == known.end() ? KnownRule() : found->second;
}

}  // namespace wick::plan
