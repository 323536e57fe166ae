#ifndef WICK_FRONTEND_CAPTURE_SYMBOL_VALUES_H_
#define WICK_FRONTEND_CAPTURE_SYMBOL_VALUES_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/facts.h"
#include "ir/size_expr.h"

namespace wick::capture {

// A number for each symbol: the example's, or one that suits a supposed path.
class SymbolValues {
 public:
  ir::SizeExpr AddSymbol(int64_t value);
  size_t count() const { return values_.size(); }
  // Whether it has a symbol from after the first `count`.
  static bool IsNewerThan(const ir::SizeExpr& expression, size_t count);

  std::optional<int64_t> Evaluate(const ir::SizeExpr& expression) const;

  void Set(const std::string& symbol, int64_t value);
  // Changes a few symbols by a little, so that what `facts` has learnt since
  // `mark` holds. It may fail: an operator then needs a stand-in, at worst.
  void Satisfy(const ir::Facts& facts, size_t mark);

  size_t Mark() const { return history_.size(); }
  void RollBack(size_t mark);

 private:
  bool Holds(const ir::Facts::Bound& bound) const;
  bool SatisfyThrough(size_t symbol, const ir::Facts::Bound& bound,
                      const ir::Facts& facts);

  std::vector<int64_t> values_;  // Of s0, s1, and so on.
  std::vector<std::pair<size_t, int64_t>> history_;
};

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_SYMBOL_VALUES_H_
