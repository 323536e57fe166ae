#include "absl/strings/str_cat.h"
#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

TEST(CseTest, ReusesEqualNodesAndEqualSizes) {
  ExpectRewrite("cse", {"(%x: f32[n]) -> (f32[n], int, int)", R"(
    %a: f32[n] = aten.exp.default(%x)
    %b: f32[n] = aten.exp.default(%x)
    %y: f32[n] = aten.add.Tensor(%a, %b)
    %n: int(n) = prim.size(%x, 0)
    %m: int(n) = prim.size(%y, 0)
    return %y, %n, %m)",
                        R"(
    %a: f32[n] = aten.exp.default(%x)
    %y: f32[n] = aten.add.Tensor(%a, %a)
    %n: int(n) = prim.size(%x, 0)
    return %y, %n, %n)"});
}

TEST(CseTest, KeepsNodesApartThatOnlyLookAlike) {
  ExpectUnchanged("cse", "(%x: f32[2]) -> ()", R"(
    %0: f32[2] = aten.mul.Tensor(%x, 0.0)
    %1: f32[2] = aten.mul.Tensor(%x, -0.0)
    %2: f32[2] = aten.mul.Tensor(%x, 0)
    %3: f32[2] = aten.mul.Tensor(%x, 0) no_grad
    %4: f32[2] = aten.rand_like.default(%x)
    %5: f32[2] = aten.rand_like.default(%x)
    return)");
}

TEST(CseTest, RespectsWritesEvenThroughAnotherArgument) {
  ExpectUnchanged("cse", "(%x: f32[2], %y: f32[2]) -> ()", R"(
    %0: f32[2] = aten.exp.default(%x)
    %1: f32[2] = aten.relu_.default(%y)
    %2: f32[2] = aten.exp.default(%x)
    %3: f32[2] = aten.zeros.default([2])
    %4: f32[2] = aten.zeros.default([2])
    %5: f32[2] = aten.add_.Tensor(%4, 1)
    return)");
}

TEST(CseTest, KeepsResultsDistinct) {
  ExpectUnchanged("cse", "(%x: f32[2]) -> (f32[2], f32[2])", R"(
    %a: f32[2] = aten.exp.default(%x)
    %b: f32[2] = aten.exp.default(%x)
    return %a, %b)");
}

TEST(CseTest, SeesNeitherIntoOtherRegionsNorPastALoopsWrites) {
  ExpectUnchanged("cse", "(%x: f32[2], %c: bool) -> ()", R"(
    if %c { %0: f32[2] = aten.exp.default(%x) yield } else { yield }
    %1: f32[2] = aten.exp.default(%x)
    loop () { continue_if %c } do {
      %2: f32[2] = aten.exp.default(%x)
      %3: f32[2] = aten.add_.Tensor(%x, 1)
      yield
    }
    return)");
}

TEST(CseTest, GivesEachTurnItsOwnTensorIfTheCallerGetsThem) {
  ExpectUnchanged("cse", "(%x: f32[2], %c: bool) -> list<f32[2]>", R"(
    %0: f32[2] = aten.exp.default(%x)
    %all: list<f32[2]> = loop (%l: list<f32[2]> = []) { continue_if %c } do {
      %item: f32[2] = aten.exp.default(%x)
      %more: list<f32[2]> = prim.concat(%l, [%item])
      yield %more
    }
    return %all)");
}

TEST(CseTest, ReusesATurnsSizeInThatTurnAlone) {
  auto loop = [](std::string_view body) {
    return absl::StrCat(R"(
      %y: f32[k] = loop (%h: f32[k] = %x) {
        %k: int(k) = prim.size(%h, 0) continue_if %c
      } do { )",
                        body, R"( yield %next }
      %last: int(k) = prim.size(%y, 0)
      return %last)");
  };
  ExpectRewrite("cse",
                {"(%x: f32[n], %c: bool) -> int",
                 loop("%again: int(k) = prim.size(%h, 0) "
                      "%next: f32[?] = aten.repeat.default(%h, [%again])"),
                 loop("%next: f32[?] = aten.repeat.default(%h, [%k])")});
}

TEST(CseTest, SeesAWriteInABranchToAnItemOfAList) {
  ExpectUnchanged("cse", "(%c: bool) -> ()", R"(
    %x: f32[2] = aten.rand.default([2])
    %l: list<f32[2]> = if %c { yield [%x] } else { yield [] }
    %0: f32[?] = aten.cat.default(%l)
    if %c { %1: f32[2] = aten.neg_.default(%x) yield } else { yield }
    %2: f32[?] = aten.cat.default(%l)
    return)");
}

TEST(CseTest, TakesNoNumberFromAPlaceholder) {
  ExpectUnchanged("cse", "(%x: f32[n]) -> int", R"(
    %unread: int(n) = prim.placeholder()
    %n: int(n) = prim.size(%x, 0)
    return %n)");
}

}  // namespace
}  // namespace wick
