#include "passes/analysis/cost/cost.h"

#include "ir/support/files.h"
#include "passes/analysis/testing.h"

namespace wick::analysis {
namespace {

using ::testing::HasSubstr;

constexpr std::string_view kLayers = R"(
  func @f(%x: f32[n, k]) -> f32[n, 8] {
    %w: f32[8, 8] = param "a.weight"
    %a: f32[n, 8] = aten.linear.default(%x, %w)  at self.a
    %b: f32[n, 8] = aten.relu_.default(%a)  at self
    %c: f32[n, 8] = aten.linear.default(%b, %w)  at self.b
    return %c
  } calls {
    self: opaque -> opaque = []
    self.a in self: opaque -> opaque = []
    self.b in self: opaque -> opaque = []
  }
  method "forward" = @f("x": _) -> _
  weight "a.weight": f32[8, 8]
  parameter "a.weight"
  parameter "b.weight" = "a.weight")";

TEST(CostTest, GivesFormulasInTheInputsSizesWithoutWeights) {
  ASSERT_OK_AND_ASSIGN(const Report report, AnalyzeText("cost", kLayers));
  EXPECT_EQ(ColumnsOf(report, "modules",
                      {"module", "parameters", "flops", "other_flops",
                       "activation_bytes"}),
            ",64,256*x_0,8*x_0,64*x_0\n"
            "a,64,128*x_0,0,32*x_0\n"
            "b,64,128*x_0,0,32*x_0\n");
  EXPECT_EQ(ColumnsOf(report, "symbols", {"symbol", "meaning", "value"}),
            "x_0,x.size(0),\nx_1,x.size(1),8\n");
}

TEST(CostTest, GivesNumbersForSizesThatTheProgramTakes) {
  ASSERT_OK_AND_ASSIGN(
      const Report report,
      AnalyzeText("cost", kLayers, {{"sizes.x", Cell::List{3, 8}}}));
  EXPECT_EQ(report.Figure("flops"), Cell(768));
  EXPECT_EQ(report.Figure("peak_bytes"), Cell(256 + 3 * 96));
  EXPECT_THAT(AnalyzeText("cost", kLayers, {{"sizes.x_1", 5}}),
              FailsWith("5 and 8"));
  EXPECT_THAT(AnalyzeText("cost", kLayers, {{"sizes.y", 5}}),
              FailsWith("are x_0, x_1"));
  EXPECT_THAT(AnalyzeText("cost", kLayers, {{"dept", 1}}),
              FailsWith("did you mean 'depth'"));
  EXPECT_THAT(AnalyzeText("cost", kLayers, {{"depth", "deep"}}),
              FailsWith("int32"));
}

TEST(CostTest, SaysWhatItHasNotCounted) {
  ASSERT_OK_AND_ASSIGN(const Report report, AnalyzeText("cost", R"(
    func @f(%x: f32[4]) -> f32[4] {
      %y: f32[4] = my.op.default(%x)
      return %y
    })"));
  EXPECT_EQ(report.Figure("not_counted"), Cell(Cell::List{"my.op"}));
  EXPECT_EQ(ColumnsOf(report, "operators", {"operator", "runs", "flops"}),
            "my.op,1,\n");
}

TEST(CostTest, RefusesToFollowRecursion) {
  EXPECT_THAT(AnalyzeText("cost", R"(
    func @f(%again: bool) -> () {
      if %again {
        call @f(%again)
        yield
      } else { yield }
      return
    })"),
              FailsWith("calls itself"));
}

TEST(CostTest, IsAPassThatOnlyWritesItsReport) {
  const std::string path = ::testing::TempDir() + "/cost.csv";
  ASSERT_OK(RunOnText("steps { pass: 'cost' options { [wick.cost] { output: '" +
                          path + "' sizes { key: 'x_0' value: 2 } } } }",
                      kLayers));
  EXPECT_THAT(ReadFile(path).value_or(""),
              HasSubstr("\nb,,64,0,256,256,0,64,[]\n"));
  EXPECT_THAT(RunOnText("cost", kLayers), FailsWith("option `output`"));
}

}  // namespace
}  // namespace wick::analysis
