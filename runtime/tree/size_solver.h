#ifndef WICK_RUNTIME_TREE_SIZE_SOLVER_H_
#define WICK_RUNTIME_TREE_SIZE_SOLVER_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "ir/facts.h"

namespace wick::tree {

struct SizeEquation {
  ir::SizeExpr expression;
  int64_t value = 0;
};
using SymbolValues = std::map<std::string, int64_t>;

// Whether some values of the symbols satisfy the equations, and those of the
// bounds whose symbols the equations hold. A yes is always right; the search
// may give up. It tries `guesses` first.
bool CanExplain(std::span<const SizeEquation> equations,
                std::span<const ir::Facts::Bound> bounds,
                const SymbolValues& guesses);

}  // namespace wick::tree

#endif  // WICK_RUNTIME_TREE_SIZE_SOLVER_H_
