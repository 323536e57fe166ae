#include "passes/source/mark_reads/mark_reads.h"

#include "gtest/gtest.h"
#include "passes/manager/source_testing.h"

namespace wick {
namespace {

constexpr char kPass[] = "mark_reads";

TEST(MarkReadsTest, MarksEveryReadOfAListedName) {
  ExpectSourceRewrite(kPass, R"py(
    import wick.operators as _wick
    def f(x, y):
      _wick.if_(t, a, live=lambda: (x,))
      x += y
      del y, x
      return lambda: f"{x}")py",
                      R"py(
    def f(x, y):
      _wick.if_(t, a, live=lambda: (x,))
      x = _wick.read(x)
      x += y
      del y
      x = _wick.read(x)
      del x
      return lambda: f"{_wick.read(x)}")py");
}

TEST(MarkReadsTest, LeavesItsOwnOutputAndOtherFunctions) {
  ExpectSourceUnchanged(kPass, R"py(
    import wick.operators as _wick
    def f(x):
      _wick.if_(t, a, dead=lambda: (x,))
      x = _wick.read(x)
      x += 1
    def g(x): return x)py");
}

}  // namespace
}  // namespace wick
