#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "ir/support/testing.h"
#include "passes/manager/source_testing.h"

namespace wick {
namespace {

using ::testing::HasSubstr;

// The function that the pass makes, with `W` for the watcher; or its error.
std::string RunWith(std::string_view options, std::string_view text) {
  const absl::StatusOr<std::string> result = RunOnSource(
      absl::StrCat(R"(steps { pass: "autowrap" options { [wick.autowrap] {)",
                   options, "}}}"),
      text);
  if (!result.ok()) return std::string(result.status().message());
  return absl::StrReplaceAll(result->substr(result->find("def ")),
                             {{"_wick.watcher()", "W"}, {"_wick_", ""}});
}

// Wraps what is at a line and a column.
std::string At(int line, int column, bool whole = false) {
  return absl::StrFormat(
      "wrap { line: %d column: %d end_line: %d end_column: %d whole: %v }",
      line, column, line, column + 1, whole);
}

TEST(AutowrapTest, WatchesEachOperation) {
  EXPECT_EQ(RunWith(R"(ignore: "mask")", R"(def f(self, x):
    a, b = x.shape
    x[0] *= a
    if x is None or not b:
        x += self.mask(*x)
    return f"{x}"
)"),
            R"(def f(self, x):
    a, b = W.unpacked(W.parts(x).shape, (None, None))
    W.updating(x, '*=')[0] += a
    if W.truth(W.apply('is', x, None)) or not W.truth(b):
        x = W.apply('+=', x, W.opaque(W.methods(self).mask)(*W.each(x)))
    return (lambda field_1: f"{field_1}")(W.plain(x))
)");
}

constexpr char kBranch[] = R"(def f(x, seen):
    if g(x):
        y = t = x
        seen.append(t)
    return y
)";

TEST(AutowrapTest, LeavesTheTestOutsideAndSharesOnlyWhatIsNeeded) {
  EXPECT_EQ(RunWith(At(2, 4), kBranch), R"(def f(x, seen):
    y: ...
    def piece_1(head_1):
        nonlocal y
        if head_1:
            y = t = x
            seen.append(t)
    W.statements(piece_1, W.callee(g)(x), changed=lambda: (seen, t, x, y), outputs=lambda: (y,), unsure=lambda: (y,))
    return y
)");
  EXPECT_THAT(RunWith(At(2, 4, /*whole=*/true), kBranch),
              HasSubstr("        if g(x):\n"));
}

TEST(AutowrapTest, WrapsAnExpressionAlone) {
  EXPECT_THAT(RunWith(At(1, 23), "def f(x): return g(x + x if x else 0)\n"),
              HasSubstr("W.value_of(lambda: x"));
}

TEST(AutowrapTest, WidensAPieceUntilNoJumpLeavesIt) {
  auto with = [](std::string_view jump) {
    return RunWith(At(4, 8), absl::StrCat(R"(def f(xs):
    for x in xs:
        g()
        if x:
            )",
                                          jump, R"(
        h()
    return k()
)"));
  };
  EXPECT_THAT(with("continue"), HasSubstr(R"(
        W.callee(g)()
        def piece_1():
            for turn_1 in (None,):
                if x:
                    continue
                h()
        W.statements(piece_1)"));
  EXPECT_THAT(with("break"), HasSubstr(R"(
            h()
    W.statements(piece_1)"));
  EXPECT_THAT(with("return"), HasSubstr(R"(
        return k()
    return W.value_of(piece_1)"));
}

TEST(AutowrapTest, RefusesWhatNoPieceCanHold) {
  EXPECT_THAT(RunWith(At(2, 4), "def f(x):\n    if x:\n        yield x\n"),
              HasSubstr("no part of a function"));
  EXPECT_THAT(RunWith(At(2, 4), R"(def f(x):
    if x:
        g = lambda: x
    x = 0
    return g()
)"),
              HasSubstr("line 2 makes a closure"));
  EXPECT_THAT(RunWith("", "def f(x): return locals()\n"),
              HasSubstr("inspects its frame"));
}

}  // namespace
}  // namespace wick
