#include "passes/source/lower_comprehensions/lower_comprehensions.h"

#include "gtest/gtest.h"
#include "passes/manager/source_testing.h"

namespace wick {
namespace {

constexpr char kPass[] = "lower_comprehensions";

TEST(LowerComprehensionsTest, NestsLaterClauses) {
  ExpectSourceRewrite(kPass, R"py(
    lambda: [y for x in a if x for y in x])py",
                      R"py(
    lambda: _wick.comprehension(a, lambda _wick_items_1: [
        _wick.comprehension(x, lambda _wick_items_2: [
            y for y in _wick_items_2])
        for x in _wick_items_1 if x], flatten=True))py");
}

TEST(LowerComprehensionsTest, TakesAGeneratorThatIsUsedUp) {
  ExpectSourceRewrite(kPass, R"py(
    lambda: sum(x for x in a) + any(x for x in a) + next(x for x in a))py",
                      R"py(
    lambda: sum(_wick.generator(a, lambda _wick_items_1: (
        x for x in _wick_items_1))) + any(_wick.searched(a, lambda _wick_items_2: (
        x for x in _wick_items_2))) + next(x for x in a))py");
}

TEST(LowerComprehensionsTest, LeavesThoseWhoseTurnsShareVariables) {
  ExpectSourceUnchanged(kPass, R"py(
    def f(a, max):
      [lambda: x for x in a]
      [(y := x) for x in a]
      [x for y in a for x in x]
      max(x for x in a))py");
}

}  // namespace
}  // namespace wick
