#ifndef WICK_PASSES_ANALYSIS_NODE_COST_H_
#define WICK_PASSES_ANALYSIS_NODE_COST_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "ir/program.h"
#include "passes/analysis/formula.h"

namespace wick::analysis {

struct Flops {
  Flops& operator+=(const Flops& more) {
    products += more.products;
    other += more.other;
    return *this;
  }

  // Of matrix products, convolutions and attention, where a multiplication and
  // its addition are two. This is what torch.utils.flop_counter counts.
  Formula products;
  // All other arithmetic, by convention: one for each element of a pointwise
  // operator or a reduction, and a few for one of a softmax or a norm.
  Formula other;
};

using TypeLookup = absl::FunctionRef<const ir::Type&(const ir::Value*)>;

// The work of running `node` once, without that of its regions or its callee.
// Null for an operator that has no rule.
std::optional<Flops> FlopsOf(const ir::Node& node);
// The same, with other sizes than those that the values' types state.
std::optional<Flops> FlopsOf(const ir::Node& node, TypeLookup type_of);

// In a frozen program, this also holds for what passes have computed.
bool CountsAsParameter(const ir::Program& program, const std::string& weight);
// The number of elements in the parameters that `node` is or takes as operands.
int64_t ParametersOf(const ir::Program& program, const ir::Node& node);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_NODE_COST_H_
