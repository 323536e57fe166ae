#include "passes/source/lower_break/lower_break.h"

#include "gtest/gtest.h"
#include "passes/manager/source_testing.h"

namespace wick {
namespace {

constexpr char kPass[] = "lower_break";

TEST(LowerBreakTest, FoldsTheFlagIntoAWhile) {
  ExpectSourceRewrite(kPass, R"py(
    def f(t):
      while t:
        if g(): break
        h()
      else: k())py",
                      R"py(
    def f(t):
      _wick_broke_1 = False
      while not _wick_broke_1 and t:
        if g(): _wick_broke_1 = True
        else: h()
      if not _wick_broke_1: k())py");
}

TEST(LowerBreakTest, KeepsOneBreakInAFor) {
  ExpectSourceRewrite(kPass, R"py(
    def f(xs):
      for x in xs:
        for y in x: g(y)
        else: break)py",
                      R"py(
    def f(xs):
      _wick_broke_1 = False
      for x in xs:
        for y in x: g(y)
        _wick_broke_1 = True
        if _wick_broke_1: break)py");
}

TEST(LowerBreakTest, LeavesItsOwnOutput) {
  ExpectSourceUnchanged(kPass, R"py(
    def f(xs):
      for x in xs:
        if _wick_broke_1: break)py");
}

}  // namespace
}  // namespace wick
