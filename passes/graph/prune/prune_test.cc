#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

constexpr const char* kHalf =
    "steps { pass: 'prune' options { [wick.prune] { default { weight { "
    "sparsity: 0.5 } } } } }";

constexpr const char* kTwoSides = R"(
  func @f(%x: f32[n, 2], %c: bool) -> f32[n, 2] {
    %w: f32[2, 2] = param "w"
    %y: f32[n, 2] = if %c {
      %a: f32[n, 2] = aten.linear.default(%x, %w)
      yield %a
    } else {
      %b: f32[n, 2] = aten.linear.default(%x, %w)
      yield %b
    }
    return %y
  })";

TEST(PruneTest, MultipliesAWeightByItsMask) {
  ExpectRewrite(kHalf, {"(%x: f32[n, 2]) -> f32[n, 2]",
                        R"(
    %w: f32[2, 2] = param "w"
    %y: f32[n, 2] = aten.linear.default(%x, %w)
    return %y)",
                        R"(
    %w: f32[2, 2] = param "w"
    %m: bool[2, 2] = param "w_mask"
    %k: f32[2, 2] = aten.mul.Tensor(%w, %m) metadata("wick.part": "weight_mask", "wick.stands_for_weight": true)
    %y: f32[n, 2] = aten.linear.default(%x, %k) metadata("wick.weight_mask": "50% by magnitude")
    return %y)",
                        {{"w", {1, 2, 3, 4}}}});
}

TEST(PruneTest, GivesBothSidesOfABranchOneMask) {
  ASSERT_OK_AND_ASSIGN(const ir::Program program,
                       RunOnText(kHalf, kTwoSides, {{"w", {-4, 1, -2, 3}}}));
  EXPECT_EQ(program.weights.size(), 2);
  ASSERT_OK_AND_ASSIGN(const ir::HostTensor mask,
                       program.weights.at("w_mask").data->ToHost());
  EXPECT_THAT(mask.storage, testing::ElementsAre(1, 0, 0, 1));
}

TEST(PruneTest, NeedsTheNumbersOfWeights) {
  EXPECT_THAT(RunOnText(kHalf, kTwoSides), FailsWith("'w' has no numbers"));
}

}  // namespace
}  // namespace wick
