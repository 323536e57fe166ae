#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

constexpr char kSignature[] = "(%x: f32[n, 2, m]) -> ()";
constexpr char kConvolution[] = R"(
  %w: f32[2, 2, 3] = param "w"
  %a: f32[n, 2, m] = aten.conv1d.padding(%x, %w, none, [1], "same"))";

TEST(LowerToKernelsTest, FusesTheResidualAndTheActivation) {
  ExpectRewrite("lower_to_kernels", {"(%x: f32[n, 2, m]) -> f32[n, ?]",
                                     std::string(kConvolution) + R"(
    %b: f32[n, 2, m] = aten.add_.Tensor(%a, %x)
    %c: f32[n, 2, m] = aten.relu_.default(%b)
    %y: f32[n, ?] = aten.view.default(%c, [1, -1])
    return %y)",
                                     R"(
    %w: f32[2, 2, 3] = param "w"
    %c: f32[n, 2, m] = wick.convolution.default(%x, %w, none, [1], [1], [1], 1, %x, "relu")
    %y: f32[n, ?] = aten.reshape.default(%c, [1, -1])
    %dense: f32[n, ?] = aten.contiguous.default(%y)
    return %dense)"});
}

TEST(LowerToKernelsTest, DoesNotFusePastAWriteToTheInput) {
  const std::string rest = R"(
    %0: f32[n, 2] = aten.neg_.default(%x)
    %y: f32[n, 3] = aten.gelu.default(%a)
    return)";
  ExpectRewrite("lower_to_kernels", {"(%x: f32[n, 2]) -> ()", R"(
    %w: f32[3, 2] = param "w"
    %a: f32[n, 3] = aten.linear.default(%x, %w))" + rest,
                                     R"(
    %w: f32[3, 2] = param "w"
    %a: f32[n, 3] = wick.linear.default(%x, %w, none, none, "none"))" +
                                         rest});
}

TEST(LowerToKernelsTest, LeavesAConvolutionWhoseStridesCanBeObserved) {
  for (const std::string observer :
       {"%0: bool = prim.is_contiguous(%b, contiguous_format)",
        "%0: f32[n, 2, m] = aten.rand_like.default(%b)",
        "%0: f32[?] = aten.reshape.default(%b, [-1])  %1: f32[?] = "
        "aten.neg_.default(%0)"}) {
    ExpectUnchanged("lower_to_kernels", kSignature,
                    kConvolution +
                        ("%b: f32[n, 2, m] = aten.exp.default(%a)" + observer) +
                        " return");
  }
}

TEST(LowerToKernelsTest, LeavesOtherDTypesAndComputedWeights) {
  ExpectUnchanged("lower_to_kernels", "(%x: f64[n, 2], %y: f32[n, 2]) -> ()",
                  R"(
    %w: f64[3, 2] = param "w"
    %0: f64[n, 3] = aten.linear.default(%x, %w)
    %1: f32[n, n] = aten.linear.default(%y, %y)
    return)");
}

}  // namespace
}  // namespace wick
