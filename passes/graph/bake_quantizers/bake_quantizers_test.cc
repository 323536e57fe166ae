#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

constexpr const char* kSignature = "(%x: f32[n, 2]) -> f32[n, 1]";

TEST(BakeQuantizersTest, ReplacesAWeightOnlyWhereItIsRounded) {
  ExpectRewrite("bake_quantizers", {kSignature,
                                    R"(
    %w: f32[1, 2] = param "w"
    %h: f32[n, 2] = aten.div.Tensor(%x, %w)
    %q: f32[1, 2] = wick.fake_quantize.default(%w, -8.0, 7.0, "fixed", 1.0, [], 0, none, 0) metadata("wick.part": "quantizer")
    %y: f32[n, 1] = aten.linear.default(%h, %q)
    return %y)",
                                    R"(
    %w: f32[1, 2] = param "w"
    %h: f32[n, 2] = aten.div.Tensor(%x, %w)
    %q: f32[1, 2] = param "w#1"
    %y: f32[n, 1] = aten.linear.default(%h, %q)
    return %y)",
                                    {{"w", {1.2, 20}}}});
}

TEST(BakeQuantizersTest, KeepsTheQuantizerOfAnInput) {
  ExpectUnchanged("bake_quantizers", kSignature, R"(
    %w: f32[1, 2] = param "w"
    %q: f32[n, 2] = wick.fake_quantize.default(%x, -8.0, 7.0, "fixed", 1.0, [], 0, none, 0) metadata("wick.part": "quantizer")
    %y: f32[n, 1] = aten.linear.default(%q, %w)
    return %y)");
}

}  // namespace
}  // namespace wick
