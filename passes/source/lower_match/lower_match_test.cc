#include "passes/source/lower_match/lower_match.h"

#include "gtest/gtest.h"
#include "passes/manager/source_testing.h"

namespace wick {
namespace {

constexpr char kPass[] = "lower_match";

TEST(LowerMatchTest, ComparesValuesAndBindsNames) {
  ExpectSourceRewrite(kPass, R"py(
    def f(e):
      match e:
        case 1 | None: a()
        case K.B as y: b(y)
        case z if g(z): c()
        case _: d())py",
                      R"py(
    def f(e):
      _wick_subject_1 = e
      if _wick_subject_1 == 1 or _wick_subject_1 is None: a()
      elif _wick_subject_1 == K.B:
        y = _wick_subject_1
        b(y)
      else:
        z = _wick_subject_1
        if g(z): c()
        else: d())py");
}

TEST(LowerMatchTest, KeepsOtherPatternsBehindAFlag) {
  ExpectSourceRewrite(kPass, R"py(
    def f(e):
      match e:
        case [x] if x: a())py",
                      R"py(
    def f(e):
      _wick_subject_1 = e
      _wick_matched_1 = False
      match _wick_subject_1:
        case [x]: _wick_matched_1 = True
      if _wick_matched_1 and x: a())py");
}

TEST(LowerMatchTest, LeavesItsOwnOutputAndModuleCode) {
  ExpectSourceUnchanged(kPass, R"py(
    def f(e):
      match e:
        case [x]: _wick_matched_1 = True
    match e:
      case 1: pass)py");
}

}  // namespace
}  // namespace wick
