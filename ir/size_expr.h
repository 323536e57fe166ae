#ifndef WICK_IR_SIZE_EXPR_H_
#define WICK_IR_SIZE_EXPR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace wick::ir {

// An integer in terms of named symbols, kept as a polynomial in canonical form,
// so that equal formulas mostly compare equal. An expression that overflows or
// grows too long becomes unknown, and so does all that is computed from it.
class SizeExpr {
 public:
  struct Atom;
  struct Term {
    int64_t coefficient;
    std::vector<std::shared_ptr<const Atom>> factors;  // Sorted by their text.
  };

  SizeExpr(int64_t constant = 0) : constant_(constant) {}
  static SizeExpr Symbol(std::string name);
  static SizeExpr Unknown();

  bool is_known() const { return known_; }
  std::optional<int64_t> constant() const;
  // The name, if the expression is one bare symbol.
  const std::string* symbol() const;

  // The expression is the sum of `offset()` and `terms()`.
  int64_t offset() const { return constant_; }
  std::span<const Term> terms() const;

  // Whether both are provably the same number. Unknown equals nothing.
  bool SameAs(const SizeExpr& other) const;
  std::string ToString() const;

  friend SizeExpr operator+(const SizeExpr& a, const SizeExpr& b);
  friend SizeExpr operator-(const SizeExpr& a, const SizeExpr& b);
  friend SizeExpr operator*(const SizeExpr& a, const SizeExpr& b);
  // These two round towards minus infinity, as Python does.
  friend SizeExpr FloorDiv(const SizeExpr& a, const SizeExpr& b);
  friend SizeExpr Mod(const SizeExpr& a, const SizeExpr& b);
  friend SizeExpr Min(const SizeExpr& a, const SizeExpr& b);
  friend SizeExpr Max(const SizeExpr& a, const SizeExpr& b);

 private:
  static SizeExpr Sum(int64_t constant, std::vector<Term> terms);
  static SizeExpr Of(Atom atom);
  // Returns q and r with *this == q * divisor + r, where q takes each term that
  // `divisor` divides.
  std::pair<SizeExpr, SizeExpr> Split(int64_t divisor) const;
  std::optional<SizeExpr> DivideExactly(const SizeExpr& divisor) const;
  const Atom* lone_atom() const;

  int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;
  bool known_ = true;
};

// A factor that the polynomial does not look into.
struct SizeExpr::Atom {
  enum class Kind { kSymbol, kFloorDiv, kMod, kMin, kMax };
  Kind kind;
  std::string text;  // Canonical, so it also identifies the atom.
  SizeExpr left;
  SizeExpr right;
};

// Python's `//` and `%`. `b` must not be zero, and the quotient must fit.
int64_t FloorDivide(int64_t a, int64_t b);
int64_t FloorModulo(int64_t a, int64_t b);

}  // namespace wick::ir

#endif  // WICK_IR_SIZE_EXPR_H_
