#include "ir/size_expr.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"

namespace wick::ir {
namespace {

using Atom = SizeExpr::Atom;
using Term = SizeExpr::Term;
using Factor = std::shared_ptr<const Atom>;

// These bound the cost of each step, however long a chain of sizes is.
constexpr size_t kMaxTerms = 16;
constexpr size_t kMaxFactors = 12;
constexpr size_t kMaxAtomText = 200;
// Leaves room to negate any coefficient.
constexpr int64_t kMaxCoefficient = int64_t{1} << 62;

const std::string& TextOf(const Factor& factor) { return factor->text; }

bool FactorsBefore(const Term& a, const Term& b) {
  return std::ranges::lexicographical_compare(a.factors, b.factors, {}, TextOf,
                                              TextOf);
}

bool SameFactors(const Term& a, const Term& b) {
  return std::ranges::equal(a.factors, b.factors, {}, TextOf, TextOf);
}

Atom MakeAtom(Atom::Kind kind, std::string_view name, const SizeExpr& left,
              const SizeExpr& right) {
  return {kind,
          absl::StrCat(name, "(", left.ToString(), ", ", right.ToString(), ")"),
          left, right};
}

Atom MakeCommutativeAtom(Atom::Kind kind, std::string_view name,
                         const SizeExpr& a, const SizeExpr& b) {
  return a.ToString() > b.ToString() ? MakeAtom(kind, name, a, b)
                                     : MakeAtom(kind, name, b, a);
}

// The terms of `expression`, with its offset as a term without factors.
std::vector<Term> AllTerms(const SizeExpr& expression) {
  std::vector<Term> terms(expression.terms().begin(), expression.terms().end());
  if (expression.offset() != 0) terms.push_back({expression.offset(), {}});
  return terms;
}

}  // namespace

int64_t FloorDivide(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

int64_t FloorModulo(int64_t a, int64_t b) {
  int64_t rest = b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

SizeExpr SizeExpr::Symbol(std::string name) {
  return Of({Atom::Kind::kSymbol, std::move(name), 0, 0});
}

SizeExpr SizeExpr::Unknown() {
  SizeExpr unknown;
  unknown.known_ = false;
  return unknown;
}

SizeExpr SizeExpr::Of(Atom atom) {
  if (!atom.left.known_ || !atom.right.known_ ||
      atom.text.size() > kMaxAtomText) {
    return Unknown();
  }
  return Sum(0, {{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

SizeExpr SizeExpr::Sum(int64_t constant, std::vector<Term> terms) {
  std::ranges::stable_sort(terms, FactorsBefore);
  std::vector<Term> merged;
  for (Term& term : terms) {
    int64_t* total = &constant;
    if (!term.factors.empty()) {
      if (merged.empty() || !SameFactors(merged.back(), term)) {
        merged.push_back({0, std::move(term.factors)});
      }
      total = &merged.back().coefficient;
    }
    if (__builtin_add_overflow(*total, term.coefficient, total)) {
      return Unknown();
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  SizeExpr sum(constant);
  if (merged.empty()) return sum;
  auto too_large = [](const Term& term) {
    return term.factors.size() > kMaxFactors ||
           term.coefficient > kMaxCoefficient ||
           term.coefficient < -kMaxCoefficient;
  };
  if (merged.size() > kMaxTerms || std::ranges::any_of(merged, too_large) ||
      too_large({constant, {}})) {
    return Unknown();
  }
  sum.terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
  return sum;
}

std::span<const Term> SizeExpr::terms() const {
  return terms_ ? std::span<const Term>(*terms_) : std::span<const Term>();
}

std::optional<int64_t> SizeExpr::constant() const {
  if (!known_ || terms_) return std::nullopt;
  return constant_;
}

const Atom* SizeExpr::lone_atom() const {
  if (terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  bool is_lone = term.coefficient == 1 && term.factors.size() == 1;
  return is_lone ? term.factors.front().get() : nullptr;
}

const std::string* SizeExpr::symbol() const {
  const Atom* atom = lone_atom();
  bool is_symbol = atom && atom->kind == Atom::Kind::kSymbol && constant_ == 0;
  return is_symbol ? &atom->text : nullptr;
}

bool SizeExpr::SameAs(const SizeExpr& other) const {
  return known_ && other.known_ && constant_ == other.constant_ &&
         std::ranges::equal(
             terms(), other.terms(), [](const Term& a, const Term& b) {
               return a.coefficient == b.coefficient && SameFactors(a, b);
             });
}

std::string SizeExpr::ToString() const {
  if (!known_) return "?";
  if (!terms_) return absl::StrCat(constant_);
  std::string text;
  for (const Term& term : AllTerms(*this)) {
    if (term.coefficient < 0) {
      text += text.empty() ? "-" : " - ";
    } else if (!text.empty()) {
      text += " + ";
    }
    int64_t magnitude = std::abs(term.coefficient);
    std::string_view separator;
    if (magnitude != 1 || term.factors.empty()) {
      absl::StrAppend(&text, magnitude);
      separator = "*";
    }
    for (const Factor& factor : term.factors) {
      absl::StrAppend(&text, std::exchange(separator, "*"), factor->text);
    }
  }
  return text;
}

SizeExpr operator+(const SizeExpr& a, const SizeExpr& b) {
  if (!a.known_ || !b.known_) return SizeExpr::Unknown();
  std::vector<Term> terms = AllTerms(a);
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return SizeExpr::Sum(b.constant_, std::move(terms));
}

SizeExpr operator-(const SizeExpr& a, const SizeExpr& b) { return a + b * -1; }

SizeExpr operator*(const SizeExpr& a, const SizeExpr& b) {
  if (!a.known_ || !b.known_) return SizeExpr::Unknown();
  std::vector<Term> products;
  for (const Term& left : AllTerms(a)) {
    for (const Term& right : AllTerms(b)) {
      Term& product = products.emplace_back();
      if (__builtin_mul_overflow(left.coefficient, right.coefficient,
                                 &product.coefficient)) {
        return SizeExpr::Unknown();
      }
      std::ranges::merge(left.factors, right.factors,
                         std::back_inserter(product.factors), {}, TextOf,
                         TextOf);
    }
  }
  return SizeExpr::Sum(0, std::move(products));
}

std::pair<SizeExpr, SizeExpr> SizeExpr::Split(int64_t divisor) const {
  std::vector<Term> quotient, rest;
  for (const Term& term : terms()) {
    if (term.coefficient % divisor == 0) {
      quotient.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.push_back(term);
    }
  }
  return {Sum(FloorDivide(constant_, divisor), std::move(quotient)),
          Sum(FloorModulo(constant_, divisor), std::move(rest))};
}

std::optional<SizeExpr> SizeExpr::DivideExactly(const SizeExpr& divisor) const {
  if (divisor.terms().empty()) return std::nullopt;
  if (SameAs(divisor)) return 1;
  // Guess that the divisor's first term divides the quotient's terms out.
  const Term& by = divisor.terms().front();
  std::vector<Term> quotient;
  for (const Term& term : terms()) {
    if (term.coefficient % by.coefficient != 0 ||
        !std::ranges::includes(term.factors, by.factors, {}, TextOf, TextOf)) {
      continue;
    }
    Term& part = quotient.emplace_back(term.coefficient / by.coefficient);
    std::ranges::set_difference(term.factors, by.factors,
                                std::back_inserter(part.factors), {}, TextOf,
                                TextOf);
  }
  SizeExpr guess = Sum(0, std::move(quotient));
  if (!SameAs(guess * divisor)) return std::nullopt;
  return guess;
}

SizeExpr FloorDiv(const SizeExpr& a, const SizeExpr& b) {
  if (!a.known_ || !b.known_ || b.SameAs(0)) return SizeExpr::Unknown();
  std::optional<int64_t> divisor = b.constant();
  if (!divisor) {
    if (std::optional<SizeExpr> exact = a.DivideExactly(b)) return *exact;
    return SizeExpr::Of(MakeAtom(Atom::Kind::kFloorDiv, "floordiv", a, b));
  }
  if (*divisor < 0) return FloorDiv(a * -1, b * -1);
  auto [quotient, rest] = a.Split(*divisor);
  if (rest.constant()) return quotient;
  if (const Atom* inner = rest.lone_atom();
      inner && inner->kind == Atom::Kind::kFloorDiv &&
      inner->right.constant()) {
    return quotient + FloorDiv(inner->left + inner->right * rest.constant_,
                               inner->right * b);
  }
  int64_t common = *divisor;
  for (const Term& term : rest.terms()) {
    common = std::gcd(common, term.coefficient);
  }
  return quotient +
         SizeExpr::Of(MakeAtom(Atom::Kind::kFloorDiv, "floordiv",
                               rest.Split(common).first, *divisor / common));
}

SizeExpr Mod(const SizeExpr& a, const SizeExpr& b) {
  if (!a.known_ || !b.known_ || b.SameAs(0)) return SizeExpr::Unknown();
  SizeExpr rest = a;
  if (b.constant() > 0) {
    rest = a.Split(b.constant_).second;
    if (rest.constant()) return rest;
  } else if (a.constant() && b.constant()) {
    return FloorModulo(a.constant_, b.constant_);
  } else if (a.DivideExactly(b)) {
    return 0;
  }
  return SizeExpr::Of(MakeAtom(Atom::Kind::kMod, "mod", rest, b));
}

SizeExpr Min(const SizeExpr& a, const SizeExpr& b) {
  if (auto gap = (a - b).constant()) return *gap < 0 ? a : b;
  return SizeExpr::Of(MakeCommutativeAtom(Atom::Kind::kMin, "min", a, b));
}

SizeExpr Max(const SizeExpr& a, const SizeExpr& b) {
  if (auto gap = (a - b).constant()) return *gap > 0 ? a : b;
  return SizeExpr::Of(MakeCommutativeAtom(Atom::Kind::kMax, "max", a, b));
}

}  // namespace wick::ir
