#include "absl/strings/str_cat.h"
#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

constexpr char kSignature[] = "(%x: f32[n], %n: int(n), %c: bool) -> f32[?]";

void Expect(const std::string& before, const std::string& after) {
  ExpectRewrite("fold_if", {kSignature, before, after});
}

TEST(FoldIfTest, KeepsOnlyTheSideTaken) {
  Expect(R"(
    %flag: bool = if true { yield false } else { yield %c }
    %not: bool = prim.not(%flag)
    %y: f32[n] = if %not { %a: f32[n] = aten.neg.default(%x) yield %a } else { yield %x }
    return %y)",
         R"(
    %not: bool = prim.not(false)
    %a: f32[n] = aten.neg.default(%x)
    return %a)");
}

TEST(FoldIfTest, KeepsAnOpenBranch) {
  ExpectUnchanged("fold_if", kSignature, R"(
    if %c { guard %n == 3 yield } else { yield }
    %three: bool = prim.eq(%n, 3)
    %y: f32[n] = if %three { %a: f32[n] = aten.neg.default(%x) yield %a } else { yield %x }
    return %y)");
}

TEST(FoldIfTest, LearnsFromBranchesGuardsAndChecks) {
  const std::string questions = R"(
    %above_8: bool = prim.gt(%n, 8)
    %above_1: bool = prim.gt(%n, 1))";
  const std::string inner =
      " if %above_1 { %a: f32[n] = aten.neg_.default(%x) yield } else { yield "
      "} ";
  const std::string taken = " %a: f32[n] = aten.neg_.default(%x) ";
  const std::pair<std::string, std::string> surroundings[] = {
      {" if %above_8 {", "yield } else { yield } return %x"},
      {" guard %above_8 == true", "return %x"},
      {R"( if %above_8 { yield } else { raise "E"("short") yield })",
       "return %x"},
      {" loop () { continue_if %above_8 } do {", "yield } return %x"}};
  for (const auto& [before, after] : surroundings) {
    Expect(absl::StrCat(questions, before, inner, after),
           absl::StrCat(questions, before, taken, after));
  }
}

TEST(FoldIfTest, DropsWhatFollowsARaiseThatIsTaken) {
  Expect(R"(
    %z: f32[n] = if %c {
      %y: f32[n] = if true { raise "E"("always") yield } else { yield %x }
      %a: f32[n] = aten.neg.default(%y)
      yield %a
    } else { %b: f32[n] = aten.exp.default(%x) yield %b }
    return %z)",
         R"(
    if %c { raise "E"("always") yield } else { yield }
    %b: f32[n] = aten.exp.default(%x)
    return %b)");
}

TEST(FoldIfTest, EndsAtALoopWhoseHeadRaises) {
  Expect(R"(
    %z: f32[n] = loop (%h: f32[n] = %x) {
      %y: f32[n] = if true { raise "E"("always") yield } else { yield %h }
      continue_if %c
    } do { %a: f32[n] = aten.neg.default(%y) yield %a }
    return %z)",
         R"(raise "E"("always") return)");
}

TEST(FoldIfTest, BypassesResultsThatDoNotDependOnTheSide) {
  Expect(R"(
    %l: list<f32[n]>, %same: bool = if %c { yield [%x], true } else { yield [%x], false }
    guard %same == true
    %y: f32[?] = aten.cat.default(%l)
    return %y)",
         "guard %c == true  %y: f32[?] = aten.cat.default([%x])  return %y");
}

TEST(FoldIfTest, KeepsOnlyTheHeadOfALoopThatNeverTurns) {
  Expect(R"(
    %y: f32[n] = loop (%h: f32[n] = %x) {
      %0: f32[n] = aten.neg_.default(%h)
      continue_if false
    } do { %a: f32[n] = aten.exp.default(%0) yield %a }
    return %y)",
         "%0: f32[n] = aten.neg_.default(%x)  return %x");
}

TEST(FoldIfTest, BypassesWhatALoopCarriesUnchanged) {
  Expect(R"(
    %y: f32[n] = loop (%h: f32[n] = %x) { continue_if %c } do {
      %0: f32[n] = aten.neg_.default(%h) yield %h }
    return %y)",
         R"(
    %y: f32[n] = loop (%h: f32[n] = %x) { continue_if %c } do {
      %0: f32[n] = aten.neg_.default(%x) yield %x }
    return %x)");
}

TEST(FoldIfTest, TakesNoFactFromOneTurnToTheNextOrFromAnUnreadResult) {
  ExpectUnchanged("fold_if", kSignature, R"(
    %y: f32[n - 5], %l: list<f32[n - 5]> = if %c {
      %a: f32[n - 5] = aten.narrow.default(%x, 0, 5, %n) yield %a, [%a]
    } else { yield %x, [] }
    %long: bool = prim.ge(%n, 5)
    if %long { %0: f32[n] = aten.neg_.default(%x) yield } else { yield }
    %last: int = loop (%i: int(i) = 0) { continue_if %c } do {
      %first: bool = prim.eq(%i, 0)
      if %first { %1: f32[n] = aten.neg_.default(%x) yield } else { yield }
      %next: int(i + 1) = prim.add(%i, 1)
      yield %next
    }
    return %x)");
}

TEST(FoldIfTest, KeepsASizeFromASideThatDeclaresAnother) {
  ExpectUnchanged("fold_if", "(%x: f32[3], %y: f32[4], %c: bool) -> f32[4]", R"(
    %either: f32[?] = if true { yield %x } else { yield %y }
    %z: f32[4] = if %c { yield %either } else { yield %y }
    return %z)");
}

}  // namespace
}  // namespace wick
