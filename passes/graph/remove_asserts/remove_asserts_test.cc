#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

constexpr const char* kSignature = "(%x: f32[n]) -> f32[n]";

TEST(RemoveAssertsTest, KeepsTheSideThatGoesOn) {
  ExpectRewrite("remove_asserts", {kSignature, R"(
    %c: bool = aten.is_nonzero.default(%x)
    %y: f32[n] = if %c {
      %a: f32[n] = aten.neg.default(%x)
      yield %a
    } else {
      raise "AssertionError"("zero")
      yield
    }
    return %y)",
                                   R"(
    %c: bool = aten.is_nonzero.default(%x)
    %a: f32[n] = aten.neg.default(%x)
    return %a)"});
}

TEST(RemoveAssertsTest, KeepsGuardsAndChecksOfSizes) {
  ExpectUnchanged("remove_asserts", kSignature, R"(
    %c: bool = aten.is_nonzero.default(%x)
    guard %c == true "x"
    %n: int(n) = prim.size(%x, 0)
    %big: bool = prim.gt(%n, 4)
    if %big {
      raise "ValueError"("too long")
      yield
    } else {
      yield
    }
    return %x)");
}

}  // namespace
}  // namespace wick
