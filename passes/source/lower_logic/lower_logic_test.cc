#include "passes/source/lower_logic/lower_logic.h"

#include "gtest/gtest.h"
#include "passes/manager/source_testing.h"

namespace wick {
namespace {

constexpr char kPass[] = "lower_logic";

TEST(LowerLogicTest, TellsTestsFromValues) {
  ExpectSourceRewrite(kPass, R"py(
    def f(a, b):
      if a and not b: return a or b)py",
                      R"py(
    def f(a, b):
      if _wick.both(lambda: a, lambda: _wick.not_(b)):
        return _wick.or_(lambda: a, lambda: b))py");
}

TEST(LowerLogicTest, EvaluatesEachOperandOfAChainOnce) {
  ExpectSourceRewrite(kPass, R"py(
    lambda: 0 < g() < h())py",
                      R"py(
    lambda: (lambda _wick_value_1: _wick.and_(
        lambda: 0 < _wick_value_1, lambda: _wick_value_1 < h()))(g()))py");
}

TEST(LowerLogicTest, GivesSuperItsArguments) {
  ExpectSourceRewrite(kPass, R"py(
    def f(self): return a or super().f())py",
                      R"py(
    def f(self):
      return _wick.or_(lambda: a, lambda: super(__class__, self).f()))py");
}

TEST(LowerLogicTest, LeavesWhatALambdaWouldChange) {
  ExpectSourceUnchanged(kPass, R"py(
    def f(a):
      a and (b := 1), a or (yield)
      class C: x = a and x
    def g(a): return a and locals())py");
}

}  // namespace
}  // namespace wick
