#ifndef WICK_RUNTIME_PLAN_RULE_H_
#define WICK_RUNTIME_PLAN_RULE_H_

#include <span>
#include <string_view>

#include "runtime/plan/builder.h"
#include "runtime/plan/symbol.h"

namespace wick::plan {

// One for each argument of the operator's schema: constants, views, and lists
// of those.
using Arguments = std::span<const Symbol>;

// Plans one operator, and returns its result. It returns nothing for whatever
// it does not cover, and for all that LibTorch would refuse: the plan then ends
// before the operator, and LibTorch runs it or words the error.
struct Rule {
  std::string_view name;
  Symbol (*plan)(Builder&, Arguments);
};

// The rules of operators that only make views, with which no plan starts.
std::span<const Rule> ViewRules();
std::span<const Rule> CopyRules();
std::span<const Rule> ElementwiseRules();
std::span<const Rule> ReductionRules();

}  // namespace wick::plan

#endif  // WICK_RUNTIME_PLAN_RULE_H_
