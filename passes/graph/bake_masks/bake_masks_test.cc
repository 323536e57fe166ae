#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

constexpr const char* kSignature = "(%x: f32[n, 2]) -> f32[n, 1]";

TEST(BakeMasksTest, LeavesOnlyTheLayer) {
  ExpectRewrite("bake_masks", {kSignature,
                               R"(
    %w: f32[1, 2] = param "w"
    %m: f32[1, 2] = param "w_mask"
    %k: f32[1, 2] = aten.mul.Tensor(%w, %m) metadata("wick.part": "weight_mask")
    %big: bool[n, 2] = aten.gt.Scalar(%x, 1) metadata("wick.part": "step")
    %h: f32[n, 2] = aten.mul.Tensor(%x, %big) metadata("wick.part": "input_mask")
    %y: f32[n, 1] = aten.linear.default(%h, %k)
    return %y)",
                               R"(
    %w: f32[1, 2] = param "w#2"
    %y: f32[n, 1] = aten.linear.default(%x, %w)
    return %y)",
                               {{"w", {1, 2}}, {"w_mask", {0, 1}}}});
}

TEST(BakeMasksTest, KeepsTheModelsOwnMask) {
  ExpectUnchanged("bake_masks", kSignature, R"(
    %w: f32[1, 2] = param "w"
    %m: bool[1, 2] = param "w_mask"
    %k: f32[1, 2] = aten.mul.Tensor(%w, %m)
    %y: f32[n, 1] = aten.linear.default(%x, %k)
    return %y)");
}

}  // namespace
}  // namespace wick
