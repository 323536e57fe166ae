#include "passes/analysis/shapes/shapes.h"

#include "passes/analysis/testing.h"

namespace wick::analysis {
namespace {

constexpr std::string_view kProgram = R"(
  func @f(%x: f32[n]) -> (i64[k, 1], i64[n]) {
    %a: f32[n], %b: i64[n] = aten.sort.default(%x)
    %c: f32[m, m2] = aten.outer.default(%x, %a)
    %d: f32[p, q] = aten.diag.default(%x)
    %e: i64[k, 1] = aten.nonzero.default(%a)
    return %e, %b
  }
  method "forward" = @f("x": _) -> tuple(_, _))";

TEST(ShapesTest, NamesWhatItCannotWorkOutAfterItsOperator) {
  ASSERT_OK_AND_ASSIGN(const Report report, AnalyzeText("shapes", kProgram));
  EXPECT_EQ((*report.FindTable("nodes"))->ToText(),
            R"(node  operator      module   inputs              outputs
   0  aten.sort     (model)  f32[x_0]            f32[x_0], i64[x_0]
   1  aten.outer    (model)  f32[x_0], f32[x_0]  f32[x_0, x_0]
   2  aten.diag     (model)  f32[x_0]            f32[diag_0, diag_1]
   3  aten.nonzero  (model)  f32[x_0]            i64[nonzero_0, 1]
)");
}

TEST(ShapesTest, AsksPyTorchOnceTheSizesAreNumbers) {
  ASSERT_OK_AND_ASSIGN(const Report report,
                       AnalyzeText("shapes", kProgram, {{"sizes.x_0", 3}}));
  EXPECT_EQ((*report.FindTable("nodes"))->At(2, "outputs"),
            Cell(Cell::List{"f32[3, 3]"}));
}

TEST(ShapesTest, RunsAnExampleForWhatItsNumbersDecide) {
  ASSERT_OK_AND_ASSIGN(
      const Report report,
      AnalyzeText("shapes", kProgram, {{"values", 1}}, {{5, 0, 2}}));
  EXPECT_THAT(ColumnsOf(report, "values", {"role", "shape", "dtype", "value"}),
              ::testing::EndsWith("output,\"[2,1]\",int64,[1]\n"));
}

}  // namespace
}  // namespace wick::analysis
