#include "frontend/capture/symbol_values.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"

namespace wick::capture {
namespace {

using ir::SizeExpr;
using Kind = SizeExpr::Atom::Kind;

// Tensors get these sizes, so a far larger one would cost time and memory.
constexpr int64_t kLargestStep = 128;

size_t IndexOf(const std::string& symbol) {
  return std::stoul(symbol.substr(1));
}

std::set<size_t> SymbolsOf(const SizeExpr& expression) {
  std::set<size_t> symbols;
  for (const SizeExpr::Term& term : expression.terms()) {
    for (const auto& atom : term.factors) {
      if (atom->kind == Kind::kSymbol) symbols.insert(IndexOf(atom->text));
      symbols.merge(SymbolsOf(atom->left));
      symbols.merge(SymbolsOf(atom->right));
    }
  }
  return symbols;
}

}  // namespace

SizeExpr SymbolValues::AddSymbol(int64_t value) {
  values_.push_back(value);
  return SizeExpr::Symbol(absl::StrCat("s", values_.size() - 1));
}

bool SymbolValues::IsNewerThan(const SizeExpr& expression, size_t count) {
  const std::set<size_t> symbols = SymbolsOf(expression);
  return !symbols.empty() && *symbols.rbegin() >= count;
}

std::optional<int64_t> SymbolValues::Evaluate(
    const SizeExpr& expression) const {
  if (!expression.is_known()) return std::nullopt;
  SizeExpr sum = expression.offset();
  for (const SizeExpr::Term& term : expression.terms()) {
    SizeExpr product = term.coefficient;
    for (const auto& atom : term.factors) {
      const std::optional<int64_t> a = Evaluate(atom->left),
                                   b = Evaluate(atom->right);
      if (!a || !b) return std::nullopt;
      product = product *
                (atom->kind == Kind::kSymbol ? values_.at(IndexOf(atom->text))
                 : atom->kind == Kind::kFloorDiv ? FloorDiv(SizeExpr(*a), *b)
                 : atom->kind == Kind::kMod      ? Mod(SizeExpr(*a), *b)
                 : atom->kind == Kind::kMin      ? std::min(*a, *b)
                                                 : std::max(*a, *b));
    }
    sum = sum + product;
  }
  return sum.constant();
}

void SymbolValues::Set(const std::string& symbol, int64_t value) {
  const size_t index = IndexOf(symbol);
  history_.emplace_back(index, std::exchange(values_.at(index), value));
}

bool SymbolValues::Holds(const ir::Facts::Bound& bound) const {
  const std::optional<int64_t> value = Evaluate(bound.sum);
  return value && bound.Allows(*value);
}

bool SymbolValues::SatisfyThrough(size_t symbol, const ir::Facts::Bound& bound,
                                  const ir::Facts& facts) {
  std::vector<ir::Facts::Bound> wanted = {bound};
  for (ir::Facts::Bound& other : facts.BoundsSince(0)) {
    if (SymbolsOf(other.sum).contains(symbol) && Holds(other)) {
      wanted.push_back(std::move(other));
    }
  }
  const int64_t old = values_[symbol];
  auto works = [&](int64_t value) {
    values_[symbol] = value;
    return std::ranges::all_of(wanted,
                               [&](const auto& each) { return Holds(each); });
  };
  const int64_t near = std::clamp<int64_t>(old, INT32_MIN, INT32_MAX);
  // Any size is easier to compute with than zero.
  for (const bool is_positive : {true, false}) {
    for (int64_t step = 1; step <= kLargestStep; ++step) {
      for (const int64_t value : {near + step, near - step, step, 1 - step}) {
        if ((value > 0) != is_positive || !works(value)) continue;
        history_.emplace_back(symbol, old);
        return true;
      }
    }
  }
  values_[symbol] = old;
  return false;
}

void SymbolValues::Satisfy(const ir::Facts& facts, size_t mark) {
  for (const ir::Facts::Bound& bound : facts.BoundsSince(mark)) {
    if (Holds(bound)) continue;
    // Less depends on a later symbol.
    const std::set<size_t> symbols = SymbolsOf(bound.sum);
    for (const size_t symbol : std::views::reverse(symbols)) {
      if (SatisfyThrough(symbol, bound, facts)) break;
    }
  }
}

void SymbolValues::RollBack(size_t mark) {
  for (; history_.size() > mark; history_.pop_back()) {
    values_[history_.back().first] = history_.back().second;
  }
}

}  // namespace wick::capture
