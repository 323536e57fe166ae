#ifndef WICK_RUNTIME_KERNELS_RULES_H_
#define WICK_RUNTIME_KERNELS_RULES_H_

#include <string_view>

#include "runtime/plan/rule.h"

namespace wick::plan {

struct KnownRule {
  const Rule* rule = nullptr;
  bool computes = false;  // Else it mostly makes views.
};

// Among all rules, that of the operator with this name.
KnownRule FindRule(std::string_view name);

Symbol PlanLinear(Builder& builder, Arguments arguments);
Symbol PlanMatmul(Builder& builder, Arguments arguments);
Symbol PlanBmm(Builder& builder, Arguments arguments);
Symbol PlanConvolution(Builder& builder, Arguments arguments);
Symbol PlanMaxPool(Builder& builder, Arguments arguments);
Symbol PlanAttention(Builder& builder, Arguments arguments);

}  // namespace wick::plan

#endif  // WICK_RUNTIME_KERNELS_RULES_H_
