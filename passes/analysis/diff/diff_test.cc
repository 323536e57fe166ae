#include "passes/analysis/diff/diff.h"

#include "absl/strings/str_replace.h"
#include "passes/analysis/testing.h"

namespace wick::analysis {
namespace {

constexpr std::string_view kProgram = R"(
  func @f(%x: f32[n]) -> f32[n] {
    %a: f32[n] = aten.add.Tensor(%x, 1.0)  at self.first
    %b: f32[n] = aten.mul_.Tensor(%a, 2.0)  at self
    %c: f32[n] = aten.sub_.Tensor(%b, 3.0)  at self.second
    return %c
  } calls {
    self: tuple(tuple(_), dict()) -> _ = [%x, %c]
    self.first in self: tuple(tuple(_), dict()) -> _ = [%x, %a]
    self.second in self: tuple(tuple(_), dict()) -> _ = [%b, %c]
  })";

Report DiffWith(std::string_view number, std::string_view other,
                const DiffOptions& options = {}) {
  return Diff(RunOnText(kNoPasses, kProgram).value(),
              RunOnText(kNoPasses,
                        absl::StrReplaceAll(kProgram, {{number, other}}))
                  .value(),
              options, *ExamplesOf({{1, 2}}))
      .value();
}

TEST(DiffTest, NamesTheModuleDespiteLaterWrites) {
  EXPECT_EQ(DiffWith("1.0", "1.0").Figure("same"), Cell(true));
  EXPECT_EQ(DiffWith("1.0", "1.5").Figure("module"), Cell("first"));
  EXPECT_EQ(DiffWith("1.0", "1.5").Figure("max_abs"), Cell(0.5));
  EXPECT_EQ(DiffWith("3.0", "3.5").Figure("module"), Cell("second"));
}

TEST(DiffTest, BlamesTheCallerForAnInput) {
  const Report report = DiffWith("2.0", "2.5");
  EXPECT_EQ(report.Figure("module"), Cell(""));
  EXPECT_EQ(report.Figure("value"), Cell("input.0 of second"));
}

TEST(DiffTest, TakesTolerances) {
  DiffOptions options;
  options.set_atol(0.5);
  EXPECT_EQ(DiffWith("3.0", "3.5", options).Figure("same"), Cell(true));
  EXPECT_EQ(DiffWith("3.0", "3.6", options).Figure("same"), Cell(false));
}

}  // namespace
}  // namespace wick::analysis
