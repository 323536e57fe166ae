#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

TEST(SinkParametersTest, SinksAllButWhatTheModelPasses) {
  ExpectFunctions("sink_parameters", R"(
    func @f() -> f32[2] {
      %passed: f32[2] = param "shift"
      %own: f32[2] = param "m.weight"
      %y: f32[2] = call @m(%passed, %own)  at self.m
      return %y
    } calls {
      self.m: tuple(tuple(_), dict()) -> _ = [%passed, %y]
    }
    func @m(%a: f32[2], %b: f32[2]) -> f32[2] {
      %y: f32[2] = aten.mul.Tensor(%a, %b)  at self.m
      return %y
    }
    method "f" = @f() -> _)",
                  R"(
    func @f() -> f32[2] {
      %passed: f32[2] = param "shift"
      %y: f32[2] = call @m(%passed)  at self.m
      return %y
    }
    func @m(%a: f32[2]) -> f32[2] {
      %b: f32[2] = param "m.weight"  at self.m
      %y: f32[2] = aten.mul.Tensor(%a, %b)  at self.m
      return %y
    })");
}

TEST(SinkParametersTest, LeavesAFunctionWithSeveralCallers) {
  constexpr std::string_view kProgram = R"(
    func @f() -> () {
      %a: f32[2] = param "m.a"
      %b: f32[2] = param "m.b"
      call @m(%a)  at self.m
      call @m(%b)  at self.m@1
      return
    }
    func @m(%a: f32[2]) -> () { return }
    method "f" = @f() -> none)";
  ExpectFunctions("sink_parameters", kProgram, kProgram);
}

}  // namespace
}  // namespace wick
