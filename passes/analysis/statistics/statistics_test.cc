#include "passes/analysis/statistics/statistics.h"

#include <cmath>

#include "passes/analysis/testing.h"

namespace wick::analysis {
namespace {

constexpr std::string_view kProgram = R"(
  func @f(%x: f32[n]) -> f32[n] {
    %w: f32[2, 2] = param "w"
    %s: f32[] = aten.sum.default(%w)
    %y: f32[n] = aten.relu_.default(%x)
    return %y
  })";

TEST(StatisticsTest, CountsWhatIsNotFiniteApart) {
  ASSERT_OK_AND_ASSIGN(
      const Report report,
      AnalyzeText("statistics", kProgram,
                  {{"operators", "relu_"}, {"quantiles", 0.25}},
                  {{-3, NAN}, {1, INFINITY, 5}}, {{"w", {0}}}));
  EXPECT_EQ(ColumnsOf(report, "activations",
                      {"tensor", "count", "min", "variance", "zeros", "nan",
                       "inf", "q0.25"}),
            "input.0,5,-3.0,16.0,0,1,1,-1.0\n"
            "output,5,0.0,7.0,1,1,1,0.5\n");
}

TEST(StatisticsTest, DescribesWeightsAlongADimension) {
  ASSERT_OK_AND_ASSIGN(const Report report,
                       AnalyzeText("statistics", kProgram, {{"dim", 1}}, {},
                                   {{"w", {1, 2, 3, 8}}}));
  EXPECT_EQ(ColumnsOf(report, "weights", {"name", "mean"}),
            "w,\"[2.0,5.0]\"\n");
}

TEST(StatisticsTest, RefusesWhatItCannotMeasure) {
  EXPECT_THAT(AnalyzeText("statistics", kProgram),
              FailsWith("'w' has no numbers"));
  EXPECT_THAT(AnalyzeText("statistics", kProgram, {{"operators", "relu"}}),
              FailsWith("did you mean 'aten.relu_'"));
  EXPECT_THAT(
      AnalyzeText("statistics", kProgram, {{"operators", "relu_"}, {"dim", 0}},
                  {{1}, {1, 2}}, {{"w", {0}}}),
      FailsWith("changes its size"));
}

}  // namespace
}  // namespace wick::analysis
