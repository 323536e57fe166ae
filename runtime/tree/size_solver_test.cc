#include "runtime/tree/size_solver.h"

#include <vector>

#include "gtest/gtest.h"

namespace wick::tree {
namespace {

using ir::SizeExpr;

bool Explains(const std::vector<SizeEquation>& equations,
              const std::vector<ir::Facts::Bound>& bounds = {}) {
  return CanExplain(equations, bounds, {});
}

TEST(SizeSolverTest, SizesMustAgree) {
  const SizeExpr n = SizeExpr::Symbol("n");
  EXPECT_TRUE(
      Explains({{n, 3}, {n * 2 + 1, 7}, {4, 4}, {SizeExpr::Unknown(), 9}}));
  EXPECT_FALSE(Explains({{n, 3}, {n, 4}}));
  EXPECT_FALSE(Explains({{n * 2, 7}}));
  EXPECT_FALSE(Explains({{4, 5}}));
}

TEST(SizeSolverTest, FindsTheSizeBehindAStride) {
  const SizeExpr h = SizeExpr::Symbol("h");
  const std::vector<SizeEquation> strided = {{FloorDiv(h, 2), 5001},
                                             {FloorDiv(h, 4), 2500}};
  EXPECT_TRUE(Explains(strided));
  EXPECT_TRUE(Explains(strided, {{{1, 1}, {}, Mod(h, 2)}}));
  EXPECT_FALSE(Explains(strided, {{{0, 0}, {}, Mod(h, 4)}}));
  EXPECT_FALSE(Explains({{FloorDiv(h, 2), 5001}, {FloorDiv(h, 4), 2501}}));
}

TEST(SizeSolverTest, FactorsAProductWithinItsBounds) {
  const SizeExpr b = SizeExpr::Symbol("b"), n = SizeExpr::Symbol("n");
  const std::vector<ir::Facts::Bound> above_one = {{{.low = 2}, {}, b},
                                                   {{.low = 2}, {}, n}};
  EXPECT_TRUE(Explains({{b * n, 35}}, above_one));
  EXPECT_FALSE(Explains({{b * n, 37}}, above_one));
}

}  // namespace
}  // namespace wick::tree
