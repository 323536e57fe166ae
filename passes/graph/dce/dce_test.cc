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

}  // namespace
}  // namespace wick
