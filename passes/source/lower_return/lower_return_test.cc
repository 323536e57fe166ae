#include "passes/source/lower_return/lower_return.h"

#include "gtest/gtest.h"
#include "passes/manager/source_testing.h"

namespace wick {
namespace {

constexpr char kPass[] = "lower_return";

TEST(LowerReturnTest, MovesTheRestToTheOtherSide) {
  ExpectSourceRewrite(kPass, R"py(
    def f(t):
      "Doc."
      if t: return 1
      g())py",
                      R"py(
    def f(t):
      "Doc."
      _wick_result_1 = _wick.UNSET
      if t: _wick_result_1 = 1
      else:
        g()
        _wick_result_1 = None
      return _wick_result_1)py");
}

TEST(LowerReturnTest, LeavesLoopsByAFlag) {
  ExpectSourceRewrite(kPass, R"py(
    def f(xs):
      while True:
        for x in xs:
          if x: return x
        g())py",
                      R"py(
    def f(xs):
      _wick_result_1 = _wick.UNSET
      _wick_returned_1 = False
      while not _wick_returned_1:
        for x in xs:
          if x:
            _wick_result_1 = x
            _wick_returned_1 = True
          if _wick_returned_1: break
        if not _wick_returned_1: g()
      return _wick_result_1)py");
}

TEST(LowerReturnTest, WaitsForAnExitThatMayCancelIt) {
  ExpectSourceRewrite(kPass, R"py(
    def f(m):
      try:
        with m: return 1
      except E: pass
      return 2)py",
                      R"py(
    def f(m):
      _wick_result_1 = _wick.UNSET
      _wick_returned_2 = False
      try:
        _wick_returned_1 = False
        with m:
          _wick_result_1 = 1
          _wick_returned_1 = True
        _wick_returned_2 = _wick_returned_1
      except E: pass
      if not _wick_returned_2: _wick_result_1 = 2
      return _wick_result_1)py");
}

TEST(LowerReturnTest, LeavesALastReturnAndOneInFinally) {
  ExpectSourceUnchanged(kPass, R"py(
    def f(t):
      if t: g()
      return t
    def h():
      try: return 1
      finally: return 2)py");
}

}  // namespace
}  // namespace wick
