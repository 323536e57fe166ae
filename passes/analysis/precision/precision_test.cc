#include "passes/analysis/precision/precision.h"

#include "ir/parser.h"
#include "ir/support/testing.h"

namespace wick {
namespace {

TEST(PrecisionTest, WeighsBitsBySizeAndCountsAWeightOnce) {
  ASSERT_OK_AND_ASSIGN(const ir::Program program, ir::Parse(R"(
    func @f(%x: f16[1, 2]) -> f16[1, 6] {
      %w: f16[2, 2] = param "w"
      %v: f16[6, 2] = param "v"
      %a: f16[1, 2] = aten.linear.default(%x, %w)
      %b: f16[1, 2] = aten.linear.default(%a, %w)
      %c: f16[1, 6] = aten.linear.default(%b, %v) metadata("wick.weight_bits": 4, "wick.weight_format": "int4")
      return %c
    })"));
  ASSERT_OK_AND_ASSIGN(const analysis::Report report,
                       AnalyzePrecision(program, {}, nullptr));
  EXPECT_EQ(report.Figure("weight_bits").AsReal(), 7);
  EXPECT_EQ(report.Figure("input_bits").AsReal(), 16);
  EXPECT_EQ(report.Figure("changed_nodes").AsReal(), 1);
}

}  // namespace
}  // namespace wick
