#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

constexpr char kSignature[] = "(%x: f32[n, 2], %tall: f32[n, 3, 2]) -> ()";
constexpr char kWeights[] = R"(
  %w: f32[3, 2] = param "w"
  %mean: f32[3] = param "mean"
  %var: f32[3] = param "var")";

std::string Body(const std::string& nodes) {
  return kWeights + nodes + " return";
}

TEST(FoldBatchNormTest, ScalesTheLayersWeights) {
  ExpectRewrite("fold_batch_norm", {kSignature, Body(R"(
    %a: f32[n, 3] = aten.linear.default(%x, %w)
    %y: f32[n, 3] = aten.batch_norm.default(%a, none, none, %mean, %var, false, 0.1, 0.5, true))"),
                                    Body(R"(
    %padded: f32[3] = aten.add.Tensor(%var, 0.5)
    %scale: f32[3] = aten.rsqrt.default(%padded)
    %centred: f32[3] = aten.neg.default(%mean)
    %bias: f32[3] = aten.mul.Tensor(%centred, %scale)
    %column: f32[3, 1] = aten.reshape.default(%scale, [-1, 1])
    %scaled: f32[3, 2] = aten.mul.Tensor(%w, %column)
    %y: f32[n, 3] = aten.linear.default(%x, %scaled, %bias))")});
}

TEST(FoldBatchNormTest, LeavesANormThatIsTraining) {
  ExpectUnchanged("fold_batch_norm", kSignature, Body(R"(
    %a: f32[n, 3] = aten.linear.default(%x, %w)
    %y: f32[n, 3] = aten.batch_norm.default(%a, none, none, %mean, %var, true, 0.1, 0.5, true))"));
}

TEST(FoldBatchNormTest, LeavesALayerThatIsReadTwiceOrWhoseInputChanges) {
  for (const std::string between :
       {"aten.neg.default(%a)", "aten.neg_.default(%x)"}) {
    ExpectUnchanged("fold_batch_norm", kSignature, Body(R"(
      %a: f32[n, 3] = aten.linear.default(%x, %w)
      %0: f32[n, ?] = )" + between + R"(
      %y: f32[n, 3] = aten.batch_norm.default(%a, none, none, %mean, %var, false, 0.1, 0.5, true))"));
  }
}

TEST(FoldBatchNormTest, LeavesANormOverAnotherDimension) {
  ExpectUnchanged("fold_batch_norm", kSignature, Body(R"(
    %a: f32[n, 3, 3] = aten.linear.default(%tall, %w)
    %y: f32[n, 3, 3] = aten.batch_norm.default(%a, none, none, %mean, %var, false, 0.1, 0.5, true))"));
}

}  // namespace
}  // namespace wick
