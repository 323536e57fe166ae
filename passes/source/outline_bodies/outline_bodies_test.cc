#include "passes/source/outline_bodies/outline_bodies.h"

#include "gtest/gtest.h"
#include "passes/manager/source_testing.h"

namespace wick {
namespace {

constexpr char kPass[] = "outline_bodies";

TEST(OutlineBodiesTest, PassesEveryParameter) {
  ExpectSourceRewrite(kPass, R"py(
    def f(a, *b, c=1, **d):
      "Doc."
      return a)py",
                      R"py(
    def f(a, *b, c=1, **d):
      "Doc."
      def _wick_body_1(a, b, c, d): return a
      return _wick.function(_wick_body_1, a, b, c, d))py");
}

TEST(OutlineBodiesTest, LeavesGeneratorsCoroutinesAndItsOwnOutput) {
  ExpectSourceUnchanged(kPass, R"py(
    import wick.operators as _wick
    def f(): yield
    async def g(): pass
    def h():
      def _wick_body_1(): pass
      return _wick.function(_wick_body_1))py");
}

}  // namespace
}  // namespace wick
