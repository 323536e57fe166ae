#include "passes/analysis/profile/profile.h"

#include "passes/analysis/testing.h"

namespace wick::analysis {
namespace {

constexpr std::string_view kProgram = R"(
  func @f(%x: f32[n]) -> f32[n] {
    %y: f32[n], %count: int = loop (%a: f32[n] = %x, %i: int = 0) {  at self
      %go: bool = prim.lt(%i, 3)  at self
      continue_if %go
    } do {
      %b: f32[n] = aten.neg.default(%a)  at self.step
      %c: f32[n] = aten.exp.default(%b)  at self.step
      %j: int = prim.add(%i, 1)  at self
      yield %c, %j
    }
    %z: f32[n] = aten.neg.default(%y)  at self
    return %z
  } calls {
    self: opaque -> opaque = []
    self.step in self: opaque -> opaque = []
  })";

TEST(ProfileTest, CountsEachTurnAsACall) {
  ASSERT_OK_AND_ASSIGN(const Report report,
                       AnalyzeText("profile", kProgram, {}, {{1}, {2, 3}}));
  EXPECT_EQ(ColumnsOf(report, "modules", {"module", "calls"}), ",2\nstep,6\n");
  EXPECT_EQ(ColumnsOf(report, "nodes", {"operator", "runs"}),
            "aten.neg,6\naten.exp,6\naten.neg,2\n");
}

TEST(ProfileTest, NeedsInputsAndARun) {
  EXPECT_THAT(AnalyzeText("profile", kProgram), FailsWith("needs inputs"));
  EXPECT_THAT(AnalyzeText("profile", kProgram, {{"runs", 0}}, {{1}}),
              FailsWith("at least 1"));
}

}  // namespace
}  // namespace wick::analysis
