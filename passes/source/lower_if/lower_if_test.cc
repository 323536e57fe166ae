#include "passes/source/lower_if/lower_if.h"

#include "gtest/gtest.h"
#include "passes/manager/source_testing.h"

namespace wick {
namespace {

constexpr char kPass[] = "lower_if";

TEST(LowerIfTest, SplitsTheVariablesByLiveness) {
  ExpectSourceRewrite(kPass, R"py(
    def f(t, x):
      if t:
        global g
        temporary: int = x
        g = y = temporary
      else: del x
      return y)py",
                      R"py(
    def f(t, x):
      global g
      temporary: object
      y: object
      def _wick_then_1():
        global g
        nonlocal temporary, y
        pass
        temporary = x
        g = y = temporary
      def _wick_else_1():
        nonlocal x
        del x
      _wick.if_(lambda: t, _wick_then_1, _wick_else_1,
                live=lambda: (y,), dead=lambda: (temporary, x))
      return y)py");
}

TEST(LowerIfTest, MakesADefOfATestThatBinds) {
  ExpectSourceRewrite(kPass, R"py(
    def f(n):
      if n := g(): h(1 if n else 2))py",
                      R"py(
    def f(n):
      def _wick_test_1():
        nonlocal n
        return (n := g())
      def _wick_then_1():
        h(_wick.if_exp(lambda: n, lambda: 1, lambda: 2))
      _wick.if_(_wick_test_1, _wick_then_1, dead=lambda: (n,)))py");
}

TEST(LowerIfTest, LeavesJumpsAndYields) {
  ExpectSourceUnchanged(kPass, R"py(
    def f(t):
      if t: return
      if t: yield
      if __debug__: g())py");
}

}  // namespace
}  // namespace wick
