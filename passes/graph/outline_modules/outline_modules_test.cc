#include "ir/printer.h"
#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

using ::testing::HasSubstr;

TEST(OutlineModulesTest, OutlinesNestedCallsInsideABranch) {
  ExpectFunctions("outline_modules", R"(
    func @f(%x: f32[n], %on: bool) -> f32[n] {
      %y: f32[n] = if %on {  at self
        %a: f32[n] = aten.relu.default(%x)  at self.m.act
        %b: f32[n] = aten.neg.default(%a)  at self.m
        yield %b
      } else { yield %x }
      return %y
    } calls {
      self: opaque -> opaque = []
      self.m in self: tuple(tuple(_), dict()) -> _ = [%x, %b]
      self.m.act in self.m: tuple(tuple(_), dict()) -> _ = [%x, %a]
    })",
                  R"(
    func @f(%x: f32[n], %on: bool) -> f32[n] {
      %y: f32[n] = if %on {  at self
        %b: f32[n] = call @self.m(%x)  at self.m
        yield %b  at self
      } else { yield %x  at self }
      return %y
    }
    func @self.m(%x: f32[n]) -> f32[n] {
      %a: f32[n] = call @self.m.act(%x)  at self.m.act
      %b: f32[n] = aten.neg.default(%a)  at self.m
      return %b
    }
    func @self.m.act(%x: f32[n]) -> f32[n] {
      %a: f32[n] = aten.relu.default(%x)  at self.m.act
      return %a
    })");
}

TEST(OutlineModulesTest, LeavesATunedKernelItsWeight) {
  ExpectFunctions("outline_modules", R"(
    func @f(%x: f32[n, 2]) -> (f32[n, 2], f32[2, 2]) {
      %w: f32[2, 2] = param "w"  at self
      %y: f32[n, 2] = wick.linear.default(%x, %w)  at self.m
      return %y, %w
    } calls {
      self: opaque -> opaque = []
      self.m in self: tuple(tuple(_), dict()) -> _ = [%x, %y]
    }
    weight "w": f32[2, 2])",
                  R"(
    func @f(%x: f32[n, 2]) -> (f32[n, 2], f32[2, 2]) {
      %w: f32[2, 2] = param "w"  at self
      %y: f32[n, 2] = call @self.m(%x)  at self.m
      return %y, %w
    }
    func @self.m(%x: f32[n, 2]) -> f32[n, 2] {
      %w: f32[2, 2] = param "w"  at self.m
      %y: f32[n, 2] = wick.linear.default(%x, %w)  at self.m
      return %y
    }
    weight "w": f32[2, 2])");
}

TEST(OutlineModulesTest, ComputesSizesOnTheSideThatNeedsThem) {
  ExpectFunctions("outline_modules", R"(
    func @f(%x: f32[n]) -> (f32[n, 2], int) {
      %n: int(n) = prim.size(%x, 0)  at self
      %twice: f32[2*n] = aten.repeat.default(%x, [2])  at self
      %y: f32[n, 2] = aten.view.default(%twice, [%n, 2])  at self.m
      %more: int(n + 1) = prim.add(%n, 1)  at self.m
      return %y, %more
    } calls {
      self: opaque -> opaque = []
      self.m in self: tuple(tuple(_), dict()) -> _ = [%twice, %y]
    })",
                  R"(
    func @f(%x: f32[n]) -> (f32[n, 2], int) {
      %twice: f32[2*n] = aten.repeat.default(%x, [2])  at self
      %y: f32[n, 2] = call @self.m(%twice)  at self.m
      %n: int(n) = prim.size(%y, 0)  at self
      %more: int(n + 1) = prim.add(%n, 1)  at self
      return %y, %more
    }
    func @self.m(%twice: f32[2*n]) -> f32[n, 2] {
      %length: int(2*n) = prim.size(%twice, 0)  at self.m
      %n: int(n) = prim.floordiv(%length, 2)  at self.m
      %y: f32[n, 2] = aten.view.default(%twice, [%n, 2])  at self.m
      return %y
    })");
}

TEST(OutlineModulesTest, PassesWhatCrossesACallWithoutASignature) {
  ExpectFunctions("outline_modules", R"(
    func @f(%x: f32[2], %y: f32[2]) -> (f32[2], f32[2]) {
      %a: f32[2] = aten.sub.Tensor(%y, %x) metadata("bits": 8, "own": 1)  at self.m
      %b: f32[2] = aten.neg.default(%a) metadata("bits": 8)  at self.m
      return %b, %a
    })",
                  R"(
    func @f(%x: f32[2], %y: f32[2]) -> (f32[2], f32[2]) {
      %a: f32[2], %b: f32[2] = call @self.m(%y, %x) metadata("bits": 8)  at self.m
      return %b, %a
    }
    func @self.m(%y: f32[2], %x: f32[2]) -> (f32[2], f32[2]) {
      %a: f32[2] = aten.sub.Tensor(%y, %x) metadata("bits": 8, "own": 1)  at self.m
      %b: f32[2] = aten.neg.default(%a) metadata("bits": 8)  at self.m
      return %a, %b
    })");
}

TEST(OutlineModulesTest, LeavesAScatteredCallInItsCaller) {
  ASSERT_OK_AND_ASSIGN(const ir::Program program,
                       RunOnText("outline_modules", R"(
    func @f(%x: f32[2]) -> f32[2] {
      %a: f32[2] = aten.neg.default(%x)  at self.m
      %b: f32[2] = aten.neg.default(%a)  at self
      %c: f32[2] = aten.neg.default(%b)  at self.m
      return %c
    } calls {
      self: opaque -> opaque = []
      self.m in self: tuple(tuple(_), dict()) -> _ = [%x, %c]
    }
    module "": "net:Net"
    module "m": "net:M")"));
  EXPECT_EQ(program.functions.size(), 1);
  EXPECT_TRUE(program.modules[1].metadata.contains("inlined"));
}

TEST(OutlineModulesTest, NotesWhatWasKnownAtACall) {
  ASSERT_OK_AND_ASSIGN(const ir::Program program,
                       RunOnText("outline_modules", R"(
    func @f(%x: f32[n], %other: f32[m]) -> f32[n] {
      %n: int(n) = prim.size(%x, 0)  at self
      %m: int(m) = prim.size(%other, 0)  at self
      %long: bool = prim.gt(%n, 3)  at self
      guard %long == true  at self
      guard %m == 7  at self
      %y: f32[n] = aten.neg.default(%x)  at self.m
      return %y
    } calls {
      self: opaque -> opaque = [] metadata("any_sizes": true)
      self.m in self: tuple(tuple(_), dict()) -> _ = [%x, %y]
    })"));
  EXPECT_THAT(
      ir::Print(program),
      HasSubstr(
          R"x(metadata("entry_facts": [["int(n)", 4, 9223372036854775807]]))x"));
}

}  // namespace
}  // namespace wick
