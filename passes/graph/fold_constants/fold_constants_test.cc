#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

TEST(FoldConstantsTest, ComputesChainsOnWeightsAndKeepsOnlyTheirEnds) {
  ASSERT_OK_AND_ASSIGN(const ir::Program program,
                       RunOnText("fold_constants", R"(
    func @f(%x: f32[2]) -> f32[2] {
      %w: f32[2] = param "w"
      %n: int = prim.size(%w, 0)
      %a: f32[2] = aten.mul.Tensor(%w, %n)
      %b: f32[2] = aten.neg.default(%a)
      %y: f32[2] = aten.add.Tensor(%x, %b)
      return %y
    })",
                                 {{"w", {1, 2}}}));
  const ir::Node& sum =
      *program.functions[0]->body().yield().operand(0).value()->node();
  const ir::Weight& folded =
      program.weights.at(sum.operand(1).value()->node()->name());
  const auto* numbers =
      reinterpret_cast<const float*>(folded.data->ToHost()->storage.data());
  EXPECT_THAT(std::vector(numbers, numbers + 2), testing::ElementsAre(-2, -4));
  EXPECT_EQ(program.weights.size(), 2);
  EXPECT_TRUE(program.frozen);
}

TEST(FoldConstantsTest, FoldsNumbersAndLists) {
  ExpectRewrite("fold_constants",
                {"(%x: f32[n, 6]) -> (int, float, f32[n, 6])", R"(
    %n: int = prim.size(%x, 0)
    %six: int = prim.size(%x, -1)
    %half: float = prim.truediv(%six, 4)
    %item: f32[n, 6] = prim.get([%x], -1)
    return %n, %half, %item)",
                 R"(
    %n: int = prim.size(%x, 0)
    return %n, 1.5, %x)"});
}

TEST(FoldConstantsTest, LeavesWhatIsWrittenReturnedRandomLargeOrFailing) {
  ExpectUnchanged("fold_constants", "() -> f32[2]", R"(
    %written: f32[2] = aten.zeros.default([2])
    %0: f32[2] = aten.add_.Tensor(%written, 1)
    %returned: f32[2] = aten.ones.default([2])
    %1: f32[2] = aten.rand.default([2])
    %2: f32[?] = aten.zeros.default([1000000])
    %3: f32[?] = aten.zeros.default([-1])
    %4: int = prim.floordiv(1, 0)
    return %returned)");
}

TEST(FoldConstantsTest, FoldsWhatAFoldedBranchLeavesOfListsAndOptionals) {
  ExpectRewrite("fold_constants",
                {"(%x: f32[2]) -> (bool, bool, list<f32[2]>)", R"(
    %absent: bool = prim.is_none(none)
    %present: bool = prim.is_none(%x)
    %y: f32[2] = prim.unwrap(%x)
    %l: list<f32[2]> = prim.concat([%x], [%y])
    return %absent, %present, %l)",
                 "return true, false, [%x, %x]"});
}

TEST(FoldConstantsTest, KeepsTheChecksOfOptionals) {
  ExpectUnchanged("fold_constants", "(%o: optional<int(3)>) -> (bool, int)", R"(
    %absent: bool = prim.is_none(%o)
    %three: int(3) = prim.unwrap(%o)
    return %absent, %three)");
}

TEST(FoldConstantsTest, LeavesWhatIsAbsurdInASideThatNeverRuns) {
  ExpectUnchanged("fold_constants", "(%c: bool) -> int", R"(
    %y: int(4) = if %c {
      %0: f32[?] = aten.zeros.default([-1])
      %1: int = prim.get([1], 5)
      %2: f32[4] = aten.zeros.default([3])
      %3: int = prim.add(1, 2)
      yield %3
    } else { yield 4 }
    return %y)");
}

}  // namespace
}  // namespace wick
