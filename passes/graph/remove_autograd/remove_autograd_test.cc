#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

constexpr const char* kSignature = "(%x: f32[2]) -> (f32[2], bool[])";
constexpr const char* kBody = R"(
  wick.set_requires_grad.default(%x, true)
  %asked: bool[] = wick.requires_grad.default([%x], false)
  %a: f32[2] = aten.round.default(%x)
  %all: list<tensor> = wick.missing_backward.default([%a], [0], [%x], "why")
  %b: f32[2] = prim.unpack(%all)
  wick.refuse_gradient.default(%b, "why")
  return %b, %asked)";

TEST(RemoveAutogradTest, LeavesOnlyTheNumbersInAFrozenProgram) {
  ExpectRewrite(
      R"(steps { pass: "freeze_weights" } steps { pass: "remove_autograd" })",
      {kSignature, kBody, R"(
        %asked: bool[] = aten.zeros.default([], bool, none, device("cpu"))
        %a: f32[2] = aten.round.default(%x)
        return %a, %asked)"});
}

TEST(RemoveAutogradTest, LeavesAProgramThatMayBeTrained) {
  ExpectUnchanged("remove_autograd", kSignature, kBody);
}

}  // namespace
}  // namespace wick
