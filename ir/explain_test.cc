#include "ir/explain.h"

#include "ir/parser.h"
#include "ir/support/testing.h"

namespace wick::ir {
namespace {

std::string ExplainText(std::string_view text) {
  const absl::StatusOr<Program> program = Parse(text);
  return program.ok() ? Explain(*program) : program.status().ToString();
}

TEST(ExplainTest, SaysWhenThereIsNothingToList) {
  EXPECT_EQ(ExplainText(R"(func @f(%pair: tuple<int, int>) -> () {
              %a: int, %b: int = prim.unpack(%pair) return })"),
            "f: no branches, no loops, no guards, no Python calls\n");
}

TEST(ExplainTest, ListsEachConstructAsItNests) {
  EXPECT_EQ(ExplainText(R"(
    func @f(%x: f32[n], %flip: bool, %steps: int) -> () {
      %n: int(n) = prim.size(%x, 0)
      %empty: bool = prim.eq(%n, 0)
      if %empty {  at "net.py":3:9
        raise "ValueError"("got ", %n)
        yield
      } else { yield }
      if %flip {  at "net.py":5:9
        %end: int = loop (%i: int = 0) {  at "net.py":6:13
          %go: bool = prim.lt(%i, %steps)
          continue_if %go
        } do {
          guard %n == 4 metadata("reason": "it picks a module")  at "net.py":7:17
          yield %i
        }
        yield
      } else {
        %rows: list<f32[]> = aten.unbind.int(%x)
        %a: f32[], %b: f32[] = prim.unpack(%rows)  at "net.py":9:13
        raise "KeyError"()  at "net.py":10:13
        yield
      }
      return
    })"),
            R"text(f: 1 branch, 1 loop, 2 guards, 2 checks, no Python calls

check: the model raises ValueError("got {x.size(0)}") if `x.size(0) == 0`
  net.py:3:9
  fix:  none needed; the model raises this too

branch: if `flip`
  net.py:5:9
  fix:  none needed; each call picks its side
  when true:
    loop: while `i < steps`
      net.py:6:13
      fix:  none needed; each call takes as many turns as the model
      on each turn:
        guard: `x.size(0)` must be 4
          net.py:7:17
          why:  it picks a module
          fix:  if calls may take another path here, give wick.capture(..., examples=[...]) an example that takes it
  when false:
    guard: the length of `unbind(x)` must be 2
      net.py:9:13
      why:  only the example's path was captured
      fix:  if calls may take another path here, give wick.capture(..., examples=[...]) an example that takes it
    check: raises KeyError()
      net.py:10:13
      fix:  none needed; the model raises this too
)text");
}

TEST(ExplainTest, SpellsOutAShortCircuit) {
  EXPECT_THAT(ExplainText(R"(func @f(%a: bool, %b: bool, %c: bool) -> () {
                %0: bool = if %a { yield %b } else { yield false }
                %1: bool = if %0 { yield true } else { yield %c }
                guard %1 == true return })"),
              testing::HasSubstr("guard: `(a and b) or c` must be True"));
}

TEST(ExplainTest, GroupsEqualEntriesFromOneLine) {
  const std::string text = ExplainText(R"(
    func @f(%flip: bool) -> () {
      guard %flip == true  at self.a "net.py":7:1
      guard %flip == true  at self.b "net.py":7:1
      guard %flip == true  at self.b "net.py":8:1
      return
    })");
  EXPECT_THAT(text, testing::StartsWith("f: 3 guards,"));
  EXPECT_THAT(text, testing::HasSubstr("must be True  (2 times, in 2 modules)\n"
                                       "  net.py:7:1, in self.a\n"));
  EXPECT_THAT(text,
              testing::HasSubstr("must be True\n  net.py:8:1, in self.b"));
}

}  // namespace
}  // namespace wick::ir
