#include "ir/facts.h"

#include <algorithm>

namespace wick::ir {
namespace {

using enum Primitive;

bool IsUnbounded(int64_t end) { return end == INT64_MIN || end == INT64_MAX; }

// Clamping can turn a finite end into the far infinity, as a low end of 2^70
// into INT64_MAX, so such ends are pulled in by one.
Range Clamp(__int128 low, __int128 high) {
  return {
      static_cast<int64_t>(std::clamp<__int128>(low, INT64_MIN, INT64_MAX - 1)),
      static_cast<int64_t>(
          std::clamp<__int128>(high, INT64_MIN + 1, INT64_MAX))};
}

Range operator+(Range a, Range b) {
  return Clamp(
      a.low == INT64_MIN || b.low == INT64_MIN ? INT64_MIN
                                               : __int128{a.low} + b.low,
      a.high == INT64_MAX || b.high == INT64_MAX ? INT64_MAX
                                                 : __int128{a.high} + b.high);
}

Range operator*(Range a, Range b) {
  auto product = [](int64_t x, int64_t y) -> __int128 {
    if (x == 0 || y == 0) return 0;
    if (!IsUnbounded(x) && !IsUnbounded(y)) return __int128{x} * y;
    return (x < 0) == (y < 0) ? INT64_MAX : INT64_MIN;
  };
  auto [low, high] =
      std::minmax({product(a.low, b.low), product(a.low, b.high),
                   product(a.high, b.low), product(a.high, b.high)});
  return Clamp(low, high);
}

Range Exactly(int64_t number) { return Clamp(number, number); }

Range Intersect(Range a, Range b) {
  return {std::max(a.low, b.low), std::min(a.high, b.high)};
}

// Writes an expression as sign * sum + offset.
struct Normalized {
  explicit Normalized(const SizeExpr& expression)
      : sign(expression.terms().front().coefficient < 0 ? -1 : 1),
        offset(expression.offset()),
        sum(((expression - offset) * sign).ToString()) {}

  // The value of the sum at which the expression is zero.
  int64_t root() const { return -offset * sign; }

  int64_t sign;
  int64_t offset;
  std::string sum;
};

Primitive Negation(Primitive comparison) {
  constexpr Primitive kNegations[] = {kNe, kEq, kGe, kGt, kLe, kLt};
  return kNegations[static_cast<int>(comparison) - static_cast<int>(kEq)];
}

// The values of a - b for which the comparison holds. Not for kNe.
Range RangeWhere(Primitive comparison) {
  if (comparison == kEq) return {0, 0};
  if (comparison == kLt) return {.high = -1};
  if (comparison == kLe) return {.high = 0};
  return {.low = comparison == kGt ? 1 : 0};
}

}  // namespace

const Facts::Bound& Facts::Lookup(const std::string& sum) const {
  static const Bound& nothing = *new Bound();
  auto found = sums_.find(sum);
  return found == sums_.end() ? nothing : found->second;
}

Range Facts::RangeOf(const SizeExpr::Atom& atom) const {
  using Kind = SizeExpr::Atom::Kind;
  Range range;
  const Range a = RangeOf(atom.left), b = RangeOf(atom.right);
  if (atom.kind == Kind::kMin) {
    range = {std::min(a.low, b.low), std::min(a.high, b.high)};
  } else if (atom.kind == Kind::kMax) {
    range = {std::max(a.low, b.low), std::max(a.high, b.high)};
  } else if (atom.kind == Kind::kMod && b.low >= 0) {
    range = Range{0, b.high} + Range{0, -1};
  } else if (atom.kind == Kind::kFloorDiv && b.low > 0 && b.low == b.high) {
    auto divide = [&](int64_t end) {
      return IsUnbounded(end) ? end : FloorDivide(end, b.low);
    };
    range = {divide(a.low), divide(a.high)};
  } else if (atom.kind == Kind::kFloorDiv && a.low >= 0 && b.low >= 0) {
    range = {0, a.high};
  }
  return Intersect(range, Lookup(atom.text).range);
}

Range Facts::RangeOf(const SizeExpr& expression) const {
  if (!expression.is_known()) return {};
  Range range = Exactly(expression.offset());
  if (expression.constant()) return range;
  for (const SizeExpr::Term& term : expression.terms()) {
    Range product = Exactly(term.coefficient);
    for (const auto& factor : term.factors) {
      product = product * RangeOf(*factor);
    }
    range = range + product;
  }
  const Normalized form(expression);
  return Intersect(range, Lookup(form.sum).range * Exactly(form.sign) +
                              Exactly(form.offset));
}

std::optional<bool> Facts::Decide(Primitive comparison, const SizeExpr& a,
                                  const SizeExpr& b) const {
  const SizeExpr gap = a - b;
  if (comparison == kNe) {
    std::optional<bool> equal = Decide(kEq, a, b);
    return equal ? std::optional(!*equal) : std::nullopt;
  }
  const Range range = RangeOf(gap), where = RangeWhere(comparison);
  if (range.low >= where.low && range.high <= where.high) return true;
  if (range.high < where.low || range.low > where.high) return false;
  if (comparison == kEq && !gap.terms().empty()) {
    const Normalized form(gap);
    if (Lookup(form.sum).excluded.contains(form.root())) return false;
  }
  return std::nullopt;
}

void Facts::Assume(Primitive comparison, const SizeExpr& a, const SizeExpr& b) {
  const SizeExpr gap = a - b;
  if (gap.terms().empty() || Decide(comparison, a, b)) return;
  const Normalized form(gap);
  Bound known = Lookup(form.sum);
  history_.push_back({nullptr, form.sum, known});
  auto range_of_sum = [&](Range range_of_gap) {
    return (range_of_gap + Exactly(-form.offset)) * Exactly(form.sign);
  };
  known.sum = (gap - form.offset) * form.sign;
  known.range = range_of_sum(RangeOf(gap));
  if (comparison == kNe) {
    known.excluded.insert(form.root());
  } else {
    known.range = Intersect(known.range, range_of_sum(RangeWhere(comparison)));
  }
  while (known.excluded.contains(known.range.low)) ++known.range.low;
  while (known.excluded.contains(known.range.high)) --known.range.high;
  sums_[form.sum] = std::move(known);
}

void Facts::AssumeSizesOf(const Type& type) {
  for (const SizeExpr& size : type.sizes()) {
    if (!size.terms().empty()) Assume(kGe, size, 0);
  }
}

void Facts::Assume(const Operand& number, const Operand& expected) {
  const Value* value = number.value();
  if (value == nullptr || !values_.emplace(value, expected).second) return;
  history_.push_back({value, {}, {}});
  Assume(kEq, IntValueOf(number), IntValueOf(expected));
  const Node* node = value->node();
  const bool* holds = expected.As<bool>();
  if (node == nullptr || holds == nullptr) return;
  if (node->kind() == NodeKind::kIf) AssumeResultOfIf(*value, *holds);
  if (!node->primitive()) return;
  const Primitive primitive = *node->primitive();
  if (IsComparison(primitive)) {
    Assume(*holds ? primitive : Negation(primitive),
           IntValueOf(node->operand(0)), IntValueOf(node->operand(1)));
    return;
  }
  for (const Operand& operand : node->operands()) {
    if (!operand.value() ||
        operand.value()->type().kind() != Type::Kind::kBool) {
      continue;
    }
    if (primitive == kNot) Assume(operand, !*holds);
    if (primitive == (*holds ? kAnd : kOr)) Assume(operand, *holds);
  }
}

// `a and b` is `if a { yield b } else { yield false }`: its being true tells
// the side.
void Facts::AssumeResultOfIf(const Value& result, bool holds) {
  const Node& node = *result.node();
  const size_t index =
      std::ranges::find(node.results(), &result) - node.results().begin();
  const auto& first = node.region(0).yield().operands();
  const auto& second = node.region(1).yield().operands();
  if (index >= first.size() || index >= second.size()) return;
  const bool is_first = second[index] == !holds;
  if (!is_first && first[index] != !holds) return;
  Assume(node.operand(0), is_first);
  Assume(is_first ? first[index] : second[index], holds);
}

std::vector<Facts::Bound> Facts::BoundsSince(size_t mark) const {
  std::vector<Bound> bounds;
  for (size_t i = mark; i < history_.size(); ++i) {
    if (history_[i].value == nullptr) bounds.push_back(Lookup(history_[i].sum));
  }
  return bounds;
}

std::optional<Operand> Facts::Decide(const Operand& number) const {
  const Value* value = number.value();
  if (value == nullptr) return number;
  if (auto found = values_.find(value); found != values_.end()) {
    return found->second;
  }
  if (Range range = RangeOf(IntValueOf(number)); range.low == range.high) {
    return range.low;
  }
  const Node* node = value->node();
  if (node != nullptr && node->primitive() == kNot) {
    const std::optional<Operand> inner = Decide(node->operand(0));
    if (inner && inner->As<bool>()) return *inner == false;
  }
  if (node && node->primitive() && IsComparison(*node->primitive())) {
    return Decide(*node->primitive(), IntValueOf(node->operand(0)),
                  IntValueOf(node->operand(1)));
  }
  return std::nullopt;
}

void Facts::RollBack(size_t mark) {
  for (; history_.size() > mark; history_.pop_back()) {
    Change& change = history_.back();
    if (change.value != nullptr) {
      values_.erase(change.value);
    } else {
      sums_[change.sum] = std::move(change.before);
    }
  }
}

}  // namespace wick::ir
