#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

TEST(AddLoraTest, AddsAPathBesideTheLayer) {
  ExpectRewrite(
      "steps { pass: 'add_lora' options { [wick.add_lora] { rank: 2 alpha: 1 } "
      "} }",
      {"(%x: f32[n, 5], %b: f32[3]) -> f32[n, 3]", R"(
    %w: f32[5, 3] = param "fc.weight"
    %y: f32[n, 3] = aten.addmm.default(%b, %x, %w)
    return %y)",
       R"(
    %w: f32[5, 3] = param "fc.weight"
    %y: f32[n, 3] = aten.addmm.default(%b, %x, %w)
    %0: f32[2, 5] = param "fc.lora_A"
    %1: f32[n, 2] = aten.linear.default(%x, %0) metadata("wick.part": "step")
    %2: f32[3, 2] = param "fc.lora_B"
    %3: f32[n, 3] = aten.linear.default(%1, %2) metadata("wick.part": "step")
    %4: f32[n, 3] = aten.add.Tensor(%y, %3, 0.5) metadata("wick.part": "adapter_sum")
    return %4)"});
}

TEST(AddLoraTest, TakesNoProductOfTwoInputs) {
  EXPECT_THAT(RunOnText("add_lora", R"(
    func @f(%x: f32[2, 2]) -> f32[2, 2] {
      %y: f32[2, 2] = aten.mm.default(%x, %x)
      return %y
    })"),
              FailsWith("there is no linear layer"));
}

}  // namespace
}  // namespace wick
