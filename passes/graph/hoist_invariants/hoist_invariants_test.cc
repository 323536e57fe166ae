#include "absl/strings/str_cat.h"
#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

constexpr char kSignature[] = "(%x: f32[4], %n: int(n), %c: bool) -> f32[4]";

// A loop of `turns` turns whose body makes %next from %h.
std::string Loop(std::string_view body, std::string_view turns = "%n") {
  return absl::StrCat(
      "%y: f32[4], %end: int = loop (%h: f32[4] = %x, %i: int(i) = 0) {"
      "  %go: bool = prim.lt(%i, ",
      turns, ") continue_if %go } do { ", body,
      " %j: int(i + 1) = prim.add(%i, 1) yield %next, %j } ");
}

void ExpectStays(std::string_view body) {
  ExpectUnchanged("hoist_invariants", kSignature, Loop(body) + "return %y");
}

constexpr char kInvariants[] = R"(
  guard %c == true
  %row: f32[4] = aten.reshape.default(%x, [4])
  %k: f32[4] = aten.exp.default(%row) )";
constexpr char kStep[] = " %next: f32[4] = aten.add.Tensor(%h, %k) ";

TEST(HoistInvariantsTest, RunsWhatLeavesTheBodyOnlyIfTheLoopTurns) {
  ExpectRewrite(
      "hoist_invariants",
      {kSignature, Loop(absl::StrCat(kInvariants, kStep)) + "return %y",
       absl::StrCat("%first: bool = prim.lt(0, %n)"
                    "%z: f32[4], %count: int = if %first {",
                    kInvariants, Loop(kStep),
                    "yield %y, %end } else { yield %x, 0 } return %z")});
}

TEST(HoistInvariantsTest, NeedsNoBranchForALoopThatIsKnownToTurn) {
  ExpectRewrite(
      "hoist_invariants",
      {kSignature, Loop(absl::StrCat(kInvariants, kStep), "9") + "return %y",
       absl::StrCat("%first: bool = prim.lt(0, 9)", kInvariants,
                    Loop(kStep, "9"), "return %y")});
}

TEST(HoistInvariantsTest, TakesFromTheHeadAndCopiesItWithoutItsSymbols) {
  ExpectRewrite("hoist_invariants", {"(%x: f32[n]) -> f32[?]", R"(
    %y: f32[?] = loop (%h: f32[m] = %x) {
      %limit: int = aten.item.default(%x)
      %m: int(m) = prim.size(%h, 0)
      %go: bool = prim.lt(%m, %limit)
      continue_if %go
    } do {
      %k: f32[n] = aten.exp.default(%x)
      %next: f32[m + n] = aten.cat.default([%h, %k])
      yield %next
    }
    return %y)",
                                     R"(
    %limit: int = aten.item.default(%x)
    %size: int = prim.size(%x, 0)
    %first: bool = prim.lt(%size, %limit)
    %z: f32[?] = if %first {
      %k: f32[n] = aten.exp.default(%x)
      %y: f32[?] = loop (%h: f32[m] = %x) {
        %m: int(m) = prim.size(%h, 0)
        %go: bool = prim.lt(%m, %limit)
        continue_if %go
      } do {
        %next: f32[m + n] = aten.cat.default([%h, %k])
        yield %next
      }
      yield %y
    } else { yield %x }
    return %z)"});
}

TEST(HoistInvariantsTest, LeavesRandomDrawsAndWhatIsWrittenOrReadsAWrite) {
  ExpectStays(absl::StrCat("%k: f32[4] = aten.rand_like.default(%x)", kStep));
  ExpectStays(absl::StrCat(
      "%k: f32[4] = aten.exp.default(%x) %0: f32[4] = aten.add_.Tensor(%k, %h)",
      kStep));
  ExpectStays(absl::StrCat("%k: f32[4] = aten.exp.default(%x)", kStep,
                           "if %c { %0: f32[4] = aten.neg_.default(%x) yield } "
                           "else { yield }"));
}

TEST(HoistInvariantsTest, LeavesWhatStandsBehindABranchOrACheck) {
  const std::string late = "%late: bool = prim.gt(%i, 2) ";
  const std::string work =
      absl::StrCat(" %k: f32[4] = aten.exp.default(%x)", kStep);
  ExpectStays(late + "guard %late == true" + work);
  ExpectStays(late + R"(if %late { yield } else { raise "E"() yield })" + work);
  ExpectStays(late + R"(%next: f32[4] = if %late {
    %k: f32[4] = aten.exp.default(%x)
    %sum: f32[4] = aten.add.Tensor(%h, %k)
    yield %sum } else { yield %h })");
}

TEST(HoistInvariantsTest, LeavesWhatTheCallerGetsOncePerTurn) {
  ExpectUnchanged("hoist_invariants", "(%x: f32[4], %c: bool) -> list<f32[4]>",
                  R"(
    %all: list<f32[4]> = loop (%l: list<f32[4]> = []) { continue_if %c } do {
      %k: f32[4] = aten.exp.default(%x)
      %more: list<f32[4]> = prim.concat(%l, [%k])
      yield %more
    }
    return %all)");
}

TEST(HoistInvariantsTest, DoesNotRepeatAHeadThatHasEffects) {
  ExpectUnchanged("hoist_invariants", kSignature, R"(
    %y: f32[4] = loop (%h: f32[4] = %x) {
      %coin: f32[] = aten.rand.default([])
      %go: bool = aten.is_nonzero.default(%coin)
      continue_if %go
    } do {
      %k: f32[4] = aten.exp.default(%x)
      %next: f32[4] = aten.add.Tensor(%h, %k)
      yield %next
    }
    return %y)");
}

}  // namespace
}  // namespace wick
