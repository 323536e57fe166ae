#ifndef WICK_PASSES_ANALYSIS_NODE_COST_H_
#define WICK_PASSES_ANALYSIS_NODE_COST_H_

#include <cstdint>
#include <map>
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

// Tells a program's parameters from its other weights.
class Parameters {
 public:
  explicit Parameters(const ir::Program& program);

  // In a frozen program, this also holds for what passes have computed.
  bool Has(const std::string& weight) const;
  // The number of elements in those that `node` is or takes as operands.
  int64_t CountFor(const ir::Node& node) const;

 private:
  const ir::Program& program_;
  std::map<std::string, ir::WeightKey::Kind>
      kinds_;  // Of each weight's first key.
};

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_NODE_COST_H_
