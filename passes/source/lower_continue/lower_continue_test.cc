#include "passes/source/lower_continue/lower_continue.h"

#include "gtest/gtest.h"
#include "passes/manager/source_testing.h"

namespace wick {
namespace {

constexpr char kPass[] = "lower_continue";

TEST(LowerContinueTest, NeedsNoFlagForAPlainGuard) {
  ExpectSourceRewrite(kPass, R"py(
    def f(xs):
      for x in xs:
        if x: continue
        g(x))py",
                      R"py(
    def f(xs):
      for x in xs:
        if x: pass
        else: g(x))py");
}

TEST(LowerContinueTest, SkipsTheElseOfATry) {
  ExpectSourceRewrite(kPass, R"py(
    def f(t):
      while t:
        try:
          if g(): continue
        except E: pass
        else: h())py",
                      R"py(
    def f(t):
      while t:
        _wick_continued_1 = False
        try:
          if g(): _wick_continued_1 = True
        except E: pass
        else:
          if not _wick_continued_1: h())py");
}

TEST(LowerContinueTest, LeavesOneInFinally) {
  ExpectSourceUnchanged(kPass, R"py(
    def f(xs):
      for x in xs:
        try: g()
        finally: continue)py");
}

}  // namespace
}  // namespace wick
