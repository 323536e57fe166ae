// Symbolic sizes, the facts about them, and Python's arithmetic.

#include <cmath>
#include <functional>
#include <random>

#include "ir/facts.h"
#include "ir/parser.h"
#include "ir/support/testing.h"

namespace wick::ir {
namespace {

using enum Primitive;

SizeExpr N() { return SizeExpr::Symbol("n"); }
SizeExpr M() { return SizeExpr::Symbol("m"); }

TEST(SizeExprTest, EqualFormulasHaveOneForm) {
  EXPECT_EQ(((N() + 1) * (N() - 1)).ToString(), "n*n - 1");
  EXPECT_EQ(FloorDiv(N() * M() * 12, M() * 4).ToString(), "3*n");
  EXPECT_EQ(FloorDiv(FloorDiv(N() + 1, 2) + 1, 2).ToString(),
            "floordiv(n + 3, 4)");
  EXPECT_TRUE((FloorDiv(N() - 1, 2) + 1).SameAs(FloorDiv(N() + 1, 2)));
  EXPECT_EQ(Mod(N() * 8 + 3, 4).constant(), 3);
  EXPECT_TRUE(Min(N(), M()).SameAs(Min(M(), N())));
}

TEST(SizeExprTest, OverflowIsUnknownAndEqualsNothing) {
  const SizeExpr huge = N() * (int64_t{1} << 40) * (int64_t{1} << 40);
  EXPECT_FALSE(huge.is_known());
  EXPECT_FALSE(huge.SameAs(huge));
  EXPECT_FALSE(FloorDiv(N(), 0).is_known());
}

// The value of an expression, found without the algebra under test.
int64_t ValueAt(const SizeExpr& expression, int64_t n, int64_t m) {
  using Kind = SizeExpr::Atom::Kind;
  int64_t sum = expression.offset();
  for (const SizeExpr::Term& term : expression.terms()) {
    int64_t product = term.coefficient;
    for (const auto& atom : term.factors) {
      const int64_t a = ValueAt(atom->left, n, m),
                    b = ValueAt(atom->right, n, m);
      product *= atom->kind == Kind::kSymbol     ? (atom->text == "n" ? n : m)
                 : atom->kind == Kind::kFloorDiv ? FloorDivide(a, b)
                 : atom->kind == Kind::kMod      ? FloorModulo(a, b)
                 : atom->kind == Kind::kMin      ? std::min(a, b)
                                                 : std::max(a, b);
    }
    sum += product;
  }
  return sum;
}

TEST(SizeExprTest, RandomFormulasKeepTheirValuesAndStayInTheirRanges) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  auto below = [&](int count) {
    return static_cast<int64_t>(random() % count);
  };
  constexpr Primitive kSteps[] = {kAdd, kSub, kMul, kFloorDiv,
                                  kMod, kMin, kMax};
  Facts facts;
  facts.AssumeSizesOf(Type::Tensor(DType::kF32, {N(), M()}));
  for (int trial = 0; trial < 20000; ++trial) {
    const int64_t n = below(9), m = below(9);
    std::function<std::pair<SizeExpr, int64_t>(int)> make = [&](int depth) {
      const int64_t constant = below(13) - 4, pick = below(3);
      if (depth == 0) {
        return pick == 0   ? std::pair(N(), n)
               : pick == 1 ? std::pair(M(), m)
                           : std::pair(SizeExpr(constant), constant);
      }
      const auto [a, a_value] = make(depth - 1);
      const auto [b, b_value] = make(static_cast<int>(below(depth)));
      const Primitive step = kSteps[below(std::size(kSteps))];
      const absl::StatusOr<Operand> value = Evaluate(step, a_value, b_value);
      if (!value.ok()) return std::pair(a, a_value);
      return std::pair(Evaluate(step, std::vector{a, b}),
                       *value->As<int64_t>());
    };
    const auto [expression, expected] = make(3);
    if (!expression.is_known()) continue;
    ASSERT_EQ(ValueAt(expression, n, m), expected) << expression.ToString();
    ASSERT_LE(facts.RangeOf(expression).low, expected) << expression.ToString();
    ASSERT_GE(facts.RangeOf(expression).high, expected)
        << expression.ToString();
  }
}

TEST(FactsTest, LearnsFromConditionsAndForgetsOnRollBack) {
  ASSERT_OK_AND_ASSIGN(Program program, Parse(R"(
    func @f(%n: int(n)) -> (bool, bool) {
      %small: bool = prim.lt(%n, 3)
      %three: bool = prim.eq(3, %n)
      return %small, %three
    })"));
  const Node& exit = program.functions[0]->body().yield();
  Facts facts;
  facts.Assume(exit.operand(0), false);
  EXPECT_EQ(facts.Decide(kGt, N() * 2, 5), true);
  EXPECT_EQ(facts.Decide(kGt, N(), 3), std::nullopt);
  const size_t mark = facts.Mark();
  facts.Assume(exit.operand(1), false);
  EXPECT_EQ(facts.Decide(kGt, N(), 3), true);
  facts.RollBack(mark);
  EXPECT_EQ(facts.Decide(kGt, N(), 3), std::nullopt);
  EXPECT_EQ(facts.Decide(kEq, M(), M()), true);
}

TEST(PrimitiveTest, FollowsPython) {
  EXPECT_EQ(*Evaluate(kFloorDiv, -7, 2), -4);
  EXPECT_EQ(*Evaluate(kMod, -7, 4), 1);
  EXPECT_EQ(*Evaluate(kMod, 7.5, -2), -0.5);
  EXPECT_EQ(*Evaluate(kFloorDiv, 1, 0.1), 9.0);
  EXPECT_EQ(*Evaluate(kTrueDiv, 4, 2), 2.0);
  EXPECT_EQ(*Evaluate(kRound, 2.5, {}), 2);
  EXPECT_EQ(*Evaluate(kAdd, true, true), 2);
  EXPECT_EQ(*Evaluate(kPow, 2, 62), int64_t{1} << 62);
  EXPECT_EQ(*Evaluate(kEq, (int64_t{1} << 53) + 1, std::ldexp(1.0, 53)), false);
  EXPECT_EQ(*Evaluate(kNe, std::nan(""), std::nan("")), true);
}

TEST(PrimitiveTest, FailsWherePythonRaisesOrOutgrowsAnInt) {
  EXPECT_THAT(Evaluate(kMod, 1, 0), FailsWith("division by zero"));
  EXPECT_THAT(Evaluate(kPow, 2, 63), FailsWith("out of range"));
  EXPECT_THAT(Evaluate(kFloorDiv, INT64_MIN, -1), FailsWith("out of range"));
  EXPECT_THAT(Evaluate(kFloor, std::nan(""), {}), FailsWith("out of range"));
  EXPECT_THAT(Evaluate(kPow, -8.0, 0.5), FailsWith("no finite real value"));
}

}  // namespace
}  // namespace wick::ir
