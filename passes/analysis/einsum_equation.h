#ifndef WICK_PASSES_ANALYSIS_EINSUM_EQUATION_H_
#define WICK_PASSES_ANALYSIS_EINSUM_EQUATION_H_

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace wick::analysis {

// An `einsum`, with a subscript for each dimension. Those of an ellipsis count
// from its end, and are negative.
struct Equation {
  struct Term {
    ir::Operand tensor;
    std::vector<int> subscripts;
  };

  std::vector<Term> terms;
  std::vector<int> result;
};

// Null if the node is malformed, or takes a list whose length varies.
std::optional<Equation> EquationOf(const ir::Node& einsum);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_EINSUM_EQUATION_H_
