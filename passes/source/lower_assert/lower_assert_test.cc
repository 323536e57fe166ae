#include "passes/source/lower_assert/lower_assert.h"

#include "gtest/gtest.h"
#include "passes/manager/source_testing.h"

namespace wick {
namespace {

constexpr char kPass[] = "lower_assert";

TEST(LowerAssertTest, RaisesUnlessOptimized) {
  ExpectSourceRewrite(kPass, R"py(
    def f(t):
      assert t, "m"
      raise E from t)py",
                      R"py(
    def f(t):
      if __debug__:
        if not t: raise _wick.raised(AssertionError("m"))
      raise _wick.raised(E) from t)py");
}

TEST(LowerAssertTest, LeavesABareRaiseAndAShadowedError) {
  ExpectSourceUnchanged(kPass, R"py(
    def f(t, AssertionError):
      assert t
      raise)py");
}

}  // namespace
}  // namespace wick
