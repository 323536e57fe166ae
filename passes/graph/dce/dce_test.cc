#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

TEST(DceTest, RemovesUnusedChainsAndRegions) {
  ExpectRewrite("dce", {"(%x: f32[2], %c: bool) -> f32[2]", R"(
    %a: f32[2] = aten.neg.default(%x)
    %b: f32[2] = if %c { %e: f32[2] = aten.exp.default(%a) yield %e } else { yield %a }
    return %x)",
                        "return %x"});
}

TEST(DceTest, KeepsWritesChecksRandomDrawsAndUnknownOperators) {
  ExpectUnchanged("dce", "(%x: f32[2], %c: bool) -> ()", R"(
    %view: f32[2] = aten.t.default(%x)
    if %c { %0: f32[2] = aten.relu_.default(%view) yield } else { yield }
    guard %c == true
    %1: f32[2] = aten.rand_like.default(%x)
    %2: f32[2] = my.op.default(%x)
    aten._assert_async.default(%x)
    %pieces: list<tensor> = aten.unbind.int(%x)
    %3: f32[], %4: f32[] = prim.unpack(%pieces)
    return)");
}

TEST(DceTest, KeepsTheStateDictUntilTheProgramIsFrozen) {
  const std::string text =
      R"(weight "key": f32[]  parameter "key"  weight "loose": f32[])";
  EXPECT_THAT(RunOnText("dce", text)->weights,
              testing::ElementsAre(testing::Key("key")));
  EXPECT_THAT(RunOnText("dce", text + " frozen")->weights, testing::IsEmpty());
}

TEST(DceTest, DropsTheUnusedResultsOfABranch) {
  ExpectRewrite("dce", {"(%x: f32[2], %c: bool) -> f32[2]", R"(
    %a: f32[2], %b: f32[2] = if %c {
      %e: f32[2] = aten.exp.default(%x) yield %e, %x
    } else { raise "E"() yield }
    return %b)",
                        R"(
    %b: f32[2] = if %c { yield %x } else { raise "E"() yield }
    return %b)"});
}

TEST(DceTest, DropsWhatALoopCarriesOnlyForItself) {
  ExpectRewrite("dce", {"(%x: f32[2], %n: int) -> f32[2]", R"(
    %start: f32[2] = aten.neg.default(%x)
    %0: list<f32[2]>, %1: int, %y: f32[2] = loop (%l: list<f32[2]> = [%start], %i: int = 0, %h: f32[2] = %x) {
      %go: bool = prim.lt(%i, %n) continue_if %go
    } do {
      %more: list<f32[2]> = prim.concat(%l, [%h])
      %j: int = prim.add(%i, 1)
      %next: f32[2] = aten.exp.default(%h)
      yield %more, %j, %next
    }
    return %y)",
                        R"(
    %1: int, %y: f32[2] = loop (%i: int = 0, %h: f32[2] = %x) {
      %go: bool = prim.lt(%i, %n) continue_if %go
    } do {
      %j: int = prim.add(%i, 1)
      %next: f32[2] = aten.exp.default(%h)
      yield %j, %next
    }
    return %y)"});
}

TEST(DceTest, KeepsACarriedViewThatIsOnlyWrittenThrough) {
  ExpectUnchanged("dce", "(%x: f32[?], %c: bool) -> ()", R"(
    %0: f32[?] = loop (%rest: f32[?] = %x) { continue_if %c } do {
      %1: f32[?] = aten.neg_.default(%rest)
      %next: f32[?] = aten.slice.Tensor(%rest, 0, 1)
      yield %next
    }
    return)");
}

}  // namespace
}  // namespace wick
