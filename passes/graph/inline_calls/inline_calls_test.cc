#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

TEST(InlineCallsTest, GivesEachCopyItsOwnSizesAndItsOwnCall) {
  ExpectFunctions("inline_calls", R"(
    func @f(%x: f32[a], %y: f32[3]) -> () {
      %0: f32[a] = call @m(%x)  at self.m
      %1: f32[3] = call @m(%y)  at self.m@1
      return
    }
    func @m(%x: f32[n]) -> f32[n] {
      %found: i64[k, 1] = aten.nonzero.default(%x)  at self.m
      %y: f32[n] = aten.neg.default(%x)  at self.m.inner
      return %y
    }
    method "f" = @f("x": _, "y": _) -> none)",
                  R"(
    func @f(%x: f32[a], %y: f32[3]) -> () {
      %0: i64[k, 1] = aten.nonzero.default(%x)  at self.m
      %1: f32[a] = aten.neg.default(%x)  at self.m.inner
      %2: i64[k_2, 1] = aten.nonzero.default(%y)  at self.m@1
      %3: f32[3] = aten.neg.default(%y)  at self.m.inner@1
      return
    })");
}

TEST(InlineCallsTest, KeepsRecursionAndAFunctionThatAlwaysRaises) {
  constexpr std::string_view kProgram = R"(
    func @f(%again: bool) -> () {
      if %again {
        call @f(false)
        yield
      } else {
        %0: int = call @fails()
        yield
      }
      return
    }
    func @fails() -> int {
      raise "ValueError"("no")
      return
    })";
  ExpectFunctions("inline_calls", kProgram, kProgram);
}

}  // namespace
}  // namespace wick
