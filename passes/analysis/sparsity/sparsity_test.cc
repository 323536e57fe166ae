#include "passes/analysis/sparsity/sparsity.h"

#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

TEST(SparsityTest, CountsTheZerosOfTheWeightAndOfItsMask) {
  ASSERT_OK_AND_ASSIGN(const ir::Program program,
                       RunOnText(/*pipeline=*/"\n", R"(
    func @f(%x: f32[n, 4]) -> f32[n, 1] {
      %w: f32[1, 4] = param "w"
      %m: f32[1, 4] = param "m"
      %k: f32[1, 4] = aten.mul.Tensor(%w, %m) metadata("wick.part": "weight_mask")
      %y: f32[n, 1] = aten.linear.default(%x, %k)
      return %y
    })",
                                 {{"w", {0, 0, 3, 4}}, {"m", {1, 1, 0, 1}}}));
  ASSERT_OK_AND_ASSIGN(const analysis::Report report,
                       AnalyzeSparsity(program, {}));
  EXPECT_EQ(report.Figure("sparsity").AsReal(), 0.75);
  EXPECT_EQ(report.Figure("density").AsReal(), 0.25);
  EXPECT_EQ(report.Figure("mask_sparsity").AsReal(), 0.25);
}

}  // namespace
}  // namespace wick
