#include "absl/strings/str_cat.h"
#include "ir/printer.h"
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
  ASSERT_OK_AND_ASSIGN(
      const ir::Program program,
      RunOnText("remove_autograd",
                absl::StrCat("func @f", kSignature, " {", kBody, "}\nfrozen")));
  EXPECT_EQ(ir::Print(program, {.declarations = false}),
            R"(func @f(%x: f32[2]) -> (f32[2], bool[]) {
  %0: bool[] = aten.zeros.default([], bool, none, device("cpu"))
  %a: f32[2] = aten.round.default(%x)
  return %a, %0
}
)");
}

TEST(RemoveAutogradTest, LeavesAProgramThatMayBeTrained) {
  ExpectUnchanged("remove_autograd", kSignature, kBody);
}

}  // namespace
}  // namespace wick
