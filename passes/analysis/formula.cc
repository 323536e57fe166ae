#include "passes/analysis/formula.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace wick::analysis {
namespace {

using Atom = ir::SizeExpr::Atom;

std::string Grouped(const ir::SizeExpr& size) {
  const std::string text = Formula(size).ToString();
  return size.symbol() || size.constant() >= 0 ? text
                                               : absl::StrCat("(", text, ")");
}

std::string TextOf(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::kSymbol:
      return atom.text;
    case Atom::Kind::kFloorDiv:
      return absl::StrCat("(", Grouped(atom.left), "//", Grouped(atom.right),
                          ")");
    case Atom::Kind::kMod:
      return absl::StrCat("(", Grouped(atom.left), "%", Grouped(atom.right),
                          ")");
    case Atom::Kind::kMin:
    case Atom::Kind::kMax:
      break;
  }
  return absl::StrCat(atom.kind == Atom::Kind::kMin ? "min(" : "max(",
                      Formula(atom.left).ToString(), ", ",
                      Formula(atom.right).ToString(), ")");
}

}  // namespace

Formula::Formula(int64_t constant) { Add({}, constant); }

Formula::Formula(const ir::SizeExpr& size) : known_(size.is_known()) {
  if (!known_) return;
  Add({}, size.offset());
  for (const ir::SizeExpr::Term& term : size.terms()) {
    Factors factors;
    factors.reserve(term.factors.size());
    for (const auto& atom : term.factors) factors.push_back(TextOf(*atom));
    std::ranges::sort(factors);
    Add(factors, term.coefficient);
  }
}

Formula Formula::ProductOf(std::span<const ir::SizeExpr> sizes) {
  Formula product = 1;
  for (const ir::SizeExpr& size : sizes) product = product * size;
  return product;
}

Formula Formula::Opaque(std::string text) {
  Formula formula;
  formula.Add({std::move(text)}, 1);
  return formula;
}

void Formula::Add(const Factors& factors, absl::int128 coefficient) {
  const auto term = terms_.try_emplace(factors, 0).first;
  term->second += coefficient;
  if (term->second == 0) terms_.erase(term);
}

std::optional<int64_t> Formula::constant() const {
  if (is_zero()) return 0;
  if (!known_ || !terms_.rbegin()->first.empty()) return std::nullopt;
  const absl::int128 value = terms_.begin()->second;
  if (value > INT64_MAX || value < INT64_MIN) return std::nullopt;
  return static_cast<int64_t>(value);
}

bool Formula::Covers(const Formula& other) const {
  Formula gap = *this - other;
  if (!gap.known_) return false;
  // A term is no less than any that has only some of its factors.
  for (auto& [debt_factors, debt] : gap.terms_) {
    for (auto& [factors, credit] : gap.terms_) {
      if (debt >= 0) break;
      if (credit <= 0 || !std::ranges::includes(factors, debt_factors))
        continue;
      const absl::int128 paid = std::min(credit, -debt);
      credit -= paid;
      debt += paid;
    }
    if (debt < 0) return false;
  }
  return true;
}

std::string Formula::ToString() const {
  if (!known_) return "?";
  if (terms_.empty()) return "0";
  std::vector<std::pair<Factors, absl::int128>> terms(terms_.begin(),
                                                      terms_.end());
  std::ranges::stable_sort(terms, std::greater(),
                           [](const auto& term) { return term.first.size(); });
  std::string text;
  for (const auto& [factors, coefficient] : terms) {
    if (coefficient < 0) {
      text += text.empty() ? "-" : " - ";
    } else if (!text.empty()) {
      text += " + ";
    }
    const absl::int128 magnitude = coefficient < 0 ? -coefficient : coefficient;
    std::vector<std::string> parts;
    if (magnitude != 1 || factors.empty()) {
      parts.push_back(absl::StrFormat("%d", magnitude));
    }
    for (auto factor = factors.begin(); factor != factors.end();) {
      const auto power = std::count(factor, factors.end(), *factor);
      parts.push_back(power > 1 ? absl::StrCat(*factor, "**", power) : *factor);
      factor += power;
    }
    text += absl::StrJoin(parts, "*");
  }
  return text;
}

ir::Operand Formula::ToCell() const {
  if (const std::optional<int64_t> number = constant()) return *number;
  if (known_ && terms_.rbegin()->first.empty()) {
    return static_cast<double>(terms_.begin()->second);
  }
  return ToString();
}

Formula& Formula::operator+=(const Formula& other) {
  if (this == &other) return *this = *this * 2;
  known_ &= other.known_;
  for (const auto& [factors, coefficient] : other.terms_) {
    Add(factors, coefficient);
  }
  if (!known_) terms_.clear();
  return *this;
}

Formula operator-(const Formula& a, const Formula& b) { return a + b * -1; }

Formula operator*(const Formula& a, const Formula& b) {
  Formula product;
  product.known_ = a.is_zero() || b.is_zero() || (a.known_ && b.known_);
  for (const auto& [left, left_coefficient] : a.terms_) {
    for (const auto& [right, right_coefficient] : b.terms_) {
      Formula::Factors factors;
      std::ranges::merge(left, right, std::back_inserter(factors));
      product.Add(factors, left_coefficient * right_coefficient);
    }
  }
  return product;
}

Formula Largest(std::vector<Formula> candidates) {
  std::vector<Formula> kept;
  for (Formula& candidate : candidates) {
    if (!candidate.known_) return std::move(candidate);
    if (std::ranges::any_of(
            kept, [&](const Formula& one) { return one.Covers(candidate); })) {
      continue;
    }
    std::erase_if(kept,
                  [&](const Formula& one) { return candidate.Covers(one); });
    kept.push_back(std::move(candidate));
  }
  if (kept.size() == 1) return std::move(kept[0]);
  // What all of them hold stands outside the `max`.
  Formula common;
  for (auto [factors, least] : kept[0].terms_) {
    for (const Formula& one : kept) {
      const auto found = one.terms_.find(factors);
      least = std::min(least, found == one.terms_.end() ? 0 : found->second);
    }
    if (least > 0) common.Add(factors, least);
  }
  std::vector<std::string> texts;
  texts.reserve(kept.size());
  for (const Formula& one : kept) texts.push_back((one - common).ToString());
  std::ranges::sort(texts);
  return common +
         Formula::Opaque(absl::StrCat("max(", absl::StrJoin(texts, ", "), ")"));
}

}  // namespace wick::analysis
