#include "passes/source/lower_loops/lower_loops.h"

#include "gtest/gtest.h"
#include "passes/manager/source_testing.h"

namespace wick {
namespace {

constexpr char kPass[] = "lower_loops";

TEST(LowerLoopsTest, CarriesWhatTheNextTurnReads) {
  ExpectSourceRewrite(kPass, R"py(
    def f(xs, last, x, t):
      for x in xs:
        t = g(x, last)
        last = t
        if done: break)py",
                      R"py(
    def f(xs, last, x, t):
      def _wick_turn_1(_wick_item_1):
        nonlocal last, t, x
        x = _wick_item_1
        t = g(x, last)
        last = t
      _wick.for_(xs, _wick_turn_1, stop=lambda: done,
                 live=lambda: (last,), dead=lambda: (t, x)))py");
}

TEST(LowerLoopsTest, SeesIntoWhatIsOutlinedAlready) {
  ExpectSourceRewrite(kPass, R"py(
    import wick.operators as _wick
    def f(t, u):
      def _wick_then_1():
        nonlocal t, u
        while t: t = u = g()
      _wick.if_(lambda: c, _wick_then_1, dead=lambda: (t, u)))py",
                      R"py(
    def f(t, u):
      def _wick_then_2():
        def _wick_turn_1():
          nonlocal t, u
          t = u = g()
        _wick.while_(lambda: t, _wick_turn_1,
                     live=lambda: (t,), dead=lambda: (u,))
      _wick.if_(lambda: c, _wick_then_2, dead=lambda: (t, u)))py");
}

TEST(LowerLoopsTest, LeavesJumpsAndElse) {
  ExpectSourceUnchanged(kPass, R"py(
    def f(t):
      while t: break
      for x in t: pass
      else: g())py");
}

}  // namespace
}  // namespace wick
