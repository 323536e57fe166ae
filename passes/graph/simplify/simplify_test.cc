#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

TEST(SimplifyTest, RemovesStepsThatChangeNothing) {
  ExpectRewrite("simplify", {"(%x: f32[n, 2]) -> f32[n, 2]", R"(
    %n: int(n) = prim.size(%x, 0)
    %a: f32[n, 2] = aten.mul.Tensor(%x, 1)
    %b: f32[n, 2] = aten.to.dtype(%a, f32)
    %c: f32[n, 2] = aten.view.default(%b, [%n, 2])
    %d: f32[2, n] = aten.t.default(%c)
    %e: f32[n, 2] = aten.permute.default(%d, [-1, 0])
    %f: f32[n, 2] = aten.clone.default(%e)
    %y: f32[n, 2] = aten.exp.default(%f)
    return %y)",
                             R"(
    %n: int(n) = prim.size(%x, 0)
    %d: f32[2, n] = aten.t.default(%x)
    %y: f32[n, 2] = aten.exp.default(%x)
    %dense: f32[n, 2] = aten.contiguous.default(%y)
    return %dense)"});
}

TEST(SimplifyTest, KeepsWhatChangesANumberOrADType) {
  ExpectUnchanged("simplify", "(%x: f32[2], %i: i64[2]) -> ()", R"(
    %0: f32[2] = aten.add.Tensor(%x, 0)
    %1: f32[2] = aten.mul.Tensor(%i, 1.0)
    %2: f32[2] = aten.div.Tensor_mode(%x, 1, "floor")
    %3: f32[2] = aten.pow.Scalar(1, %x)
    %4: f32[2] = aten.to.dtype(%x, f32, false, true)
    %5: f32[2] = aten.detach.default(%x)
    return)");
}

TEST(SimplifyTest, KeepsACopyThatCouldBeToldFromItsSource) {
  ExpectUnchanged("simplify", "(%x: f32[2]) -> f32[2]", R"(
    %written: f32[2] = aten.clone.default(%x)
    %0: f32[2] = aten.relu_.default(%written)
    %observed: f32[2] = aten.clone.default(%x)
    %1: int = prim.stride(%observed, 0)
    %returned: f32[2] = aten.mul.Tensor(%x, 1)
    return %returned)");
}

TEST(SimplifyTest, WritesAProductWithAWeightAsLinear) {
  constexpr char kSignature[] = "(%x: f32[n, 2], %b: f32[3]) -> f32[n, 3]";
  constexpr char kBefore[] = R"(
    %w: f32[2, 3] = param "w"
    %y: f32[n, 3] = aten.addmm.default(%b, %x, %w)
    return %y)";
  ExpectRewrite("simplify", {kSignature, kBefore, R"(
    %w: f32[2, 3] = param "w"
    %t: f32[3, 2] = aten.t.default(%w)
    %y: f32[n, 3] = aten.linear.default(%x, %t, %b)
    return %y)"});
  ExpectUnchanged(
      "steps { pass: 'simplify' options { [wick.simplify] { skip: "
      "'product_as_linear' } } }",
      kSignature, kBefore);
  EXPECT_THAT(RunOnText("steps { pass: 'simplify' options { [wick.simplify] { "
                        "skip: 'by_on' } } }",
                        "frozen"),
              FailsWith("did you mean 'by_one'"));
}

TEST(SimplifyTest, KeepsTheCopiesThatALoopHandsOutOrThatAFlagAsksFor) {
  ExpectUnchanged("simplify", "(%x: f32[2], %c: bool) -> list<f32[2]>", R"(
    %0: f32[2] = aten.to.dtype(%x, f32, false, %c)
    %base: f32[2] = aten.exp.default(%x)
    %all: list<f32[2]> = loop (%l: list<f32[2]> = []) { continue_if %c } do {
      %item: f32[2] = aten.clone.default(%base)
      %more: list<f32[2]> = prim.concat(%l, [%item])
      yield %more
    }
    return %all)");
}

}  // namespace
}  // namespace wick
