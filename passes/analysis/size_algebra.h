#ifndef WICK_PASSES_ANALYSIS_SIZE_ALGEBRA_H_
#define WICK_PASSES_ANALYSIS_SIZE_ALGEBRA_H_

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/facts.h"
#include "ir/size_expr.h"

namespace wick::analysis {

// Reasons about sizes whose symbols are mostly not negative, and notes which of
// the inputs' sizes the operators tie to each other.
class SizeAlgebra {
 public:
  using Ties = std::map<std::string, ir::SizeExpr>;

  // Each gives the symbol. An input's is taken not to be 0, and may be tied to
  // another size.
  ir::SizeExpr AddSize(const std::string& name);
  ir::SizeExpr AddInput(const std::string& name);

  std::optional<bool> Decide(ir::Primitive comparison, const ir::SizeExpr& a,
                             const ir::SizeExpr& b) const;
  bool IsAtLeast(const ir::SizeExpr& a, const ir::SizeExpr& b) const;
  ir::SizeExpr Smaller(const ir::SizeExpr& a, const ir::SizeExpr& b) const;
  ir::SizeExpr Larger(const ir::SizeExpr& a, const ir::SizeExpr& b) const;
  // Of `[start:end:step]`, for a positive step.
  ir::SizeExpr SliceLength(const ir::SizeExpr& length,
                           const ir::SizeExpr& start, const ir::SizeExpr& end,
                           const ir::SizeExpr& step) const;
  // `values` has symbols, factors and whole sizes, by their text. The result is
  // unknown if these leave a symbol over.
  ir::SizeExpr Substitute(const ir::SizeExpr& size, const Ties& values) const;

  // For sizes that an operator needs to be equal.
  void Equate(const ir::SizeExpr& a, const ir::SizeExpr& b);
  // For those that must be equal unless one is 1. They are taken to be equal.
  ir::SizeExpr Broadcast(const ir::SizeExpr& a, const ir::SizeExpr& b);

  const Ties& ties() const { return ties_; }

  // Whether every call comes here. If not, no size is tied to a number.
  bool is_certain = true;
  // Set when two different numbers had to be equal.
  std::optional<std::pair<int64_t, int64_t>> conflict;

 private:
  ir::SizeExpr WithTies(const ir::SizeExpr& size) const;
  // Later inputs have higher ranks; -1 for any other size.
  int64_t RankOf(const ir::SizeExpr& size) const;

  ir::Facts facts_;
  std::vector<std::string> inputs_;
  Ties ties_;
};

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_SIZE_ALGEBRA_H_
