#ifndef WICK_PASSES_ANALYSIS_FORMULA_H_
#define WICK_PASSES_ANALYSIS_FORMULA_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/numeric/int128.h"
#include "ir/operand.h"
#include "ir/size_expr.h"

namespace wick::analysis {

// A count in terms of sizes. Unlike a SizeExpr, it may have any number of terms
// and outgrow 64 bits. Its factors are taken not to be negative.
class Formula {
 public:
  Formula(int64_t constant = 0);
  // All that is computed from an unknown size is unknown.
  Formula(const ir::SizeExpr& size);
  static Formula ProductOf(std::span<const ir::SizeExpr> sizes);

  bool is_known() const { return known_; }
  bool is_zero() const { return known_ && terms_.empty(); }
  // Null if it depends on a size, or is too large.
  std::optional<int64_t> constant() const;
  // Whether it is provably no less than `other`, where no size is 0.
  bool Covers(const Formula& other) const;

  // A Python expression, such as "512*n*((h + 1)//2) + 64", or "?".
  std::string ToString() const;
  // A number if it is one, and else the expression.
  ir::Operand ToCell() const;

  Formula& operator+=(const Formula& other);
  friend Formula operator+(Formula a, const Formula& b) { return a += b; }
  friend Formula operator-(const Formula& a, const Formula& b);
  friend Formula operator*(const Formula& a, const Formula& b);
  friend bool operator==(const Formula&, const Formula&) = default;
  // `candidates` must not be empty.
  friend Formula Largest(std::vector<Formula> candidates);

 private:
  using Factors = std::vector<std::string>;  // Sorted.

  static Formula Opaque(std::string text);
  void Add(const Factors& factors, absl::int128 coefficient);

  std::map<Factors, absl::int128> terms_;
  bool known_ = true;
};

Formula Largest(std::vector<Formula> candidates);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_FORMULA_H_
