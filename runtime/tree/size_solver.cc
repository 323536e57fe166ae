#include "runtime/tree/size_solver.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <vector>

#include "ir/size_symbols.h"

namespace wick::tree {
namespace {

constexpr int64_t kLargestSize = int64_t{1} << 31;
constexpr int64_t kNearbyValues = 128;
constexpr int kMaxSteps = 200'000;

class Solver {
 public:
  Solver(std::span<const SizeEquation> equations,
         std::span<const ir::Facts::Bound> bounds, const SymbolValues& guesses)
      : equations_(equations), bounds_(bounds), guesses_(guesses) {}

  bool Solve() {
    const SizeEquation* next = nullptr;
    std::set<std::string> fewest;
    for (const SizeEquation& equation : equations_) {
      if (!equation.expression.is_known()) continue;
      std::set<std::string> open = OpenSymbolsOf(equation.expression);
      if (open.empty()) {
        if (Evaluate(equation.expression) != equation.value) return false;
      } else if (next == nullptr || open.size() < fewest.size() ||
                 (equation.expression.symbol() && !next->expression.symbol())) {
        next = &equation;
        fewest = std::move(open);
      }
    }
    for (const ir::Facts::Bound& bound : bounds_) {
      const std::optional<int64_t> sum = Evaluate(bound.sum);
      if (sum && !bound.Allows(*sum)) return false;
    }
    return next == nullptr ||
           Choose(*fewest.begin(), *next, fewest.size() == 1);
  }

 private:
  std::set<std::string> OpenSymbolsOf(const ir::SizeExpr& expression) const {
    std::set<std::string> symbols;
    ir::AddSymbols(expression, symbols);
    std::erase_if(symbols,
                  [&](const auto& name) { return values_.contains(name); });
    return symbols;
  }

  std::optional<int64_t> Evaluate(const ir::SizeExpr& expression) {
    ++steps_;
    return ir::Substitute(expression,
                          [&](const std::string& name) {
                            const auto found = values_.find(name);
                            return found == values_.end()
                                       ? ir::SizeExpr::Unknown()
                                       : found->second;
                          })
        .constant();
  }

  bool Try(const std::string& symbol, int64_t value) {
    values_[symbol] = value;
    if (steps_ < kMaxSteps && Solve()) return true;
    values_.erase(symbol);
    return false;
  }

  // The least value that is large enough, if the expression grows with it.
  int64_t Bisect(const std::string& symbol, const SizeEquation& equation) {
    const int64_t least = *std::ranges::partition_point(
        std::views::iota(int64_t{0}, kLargestSize), [&](int64_t value) {
          values_[symbol] = value;
          return Evaluate(equation.expression).value_or(INT64_MAX) <
                 equation.value;
        });
    values_.erase(symbol);
    return least;
  }

  bool Choose(const std::string& symbol, const SizeEquation& equation,
              bool is_last) {
    if (equation.expression.symbol()) return Try(symbol, equation.value);
    const auto guess = guesses_.find(symbol);
    if (guess != guesses_.end() && Try(symbol, guess->second)) return true;
    const int64_t start = is_last ? Bisect(symbol, equation) : 0;
    for (int64_t step = 0; step < kNearbyValues; ++step) {
      if (Try(symbol, start + step)) return true;
    }
    for (int64_t value = 0; value < std::min(start, kNearbyValues); ++value) {
      if (Try(symbol, value)) return true;
    }
    return false;
  }

  std::span<const SizeEquation> equations_;
  std::span<const ir::Facts::Bound> bounds_;
  const SymbolValues& guesses_;
  SymbolValues values_;
  int steps_ = 0;
};

}  // namespace

bool CanExplain(std::span<const SizeEquation> equations,
                std::span<const ir::Facts::Bound> bounds,
                const SymbolValues& guesses) {
  return Solver(equations, bounds, guesses).Solve();
}

}  // namespace wick::tree
