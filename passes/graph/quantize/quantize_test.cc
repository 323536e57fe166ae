#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

std::string With(const std::string& options) {
  return "steps { pass: 'quantize' options { [wick.quantize] {" + options +
         "} } }";
}

TEST(QuantizeTest, RoundsAWeightBeforeItIsTransposed) {
  ExpectRewrite(With("default { weight { integer { bits: 4 } per: CHANNEL } }"),
                {"(%x: f32[n, 8]) -> f32[n, 2]", R"(
    %w: f32[2, 8] = param "w"
    %t: f32[8, 2] = aten.t.default(%w)
    %y: f32[n, 2] = aten.mm.default(%x, %t)
    return %y)",
                 R"(
    %w: f32[2, 8] = param "w"
    %q: f32[2, 8] = wick.fake_quantize.default(%w, -7.0, 7.0, "peak", 1.0, [1], 0, none, 0) metadata("wick.part": "quantizer", "wick.stands_for_weight": true)
    %t: f32[8, 2] = aten.t.default(%q)
    %y: f32[n, 2] = aten.mm.default(%x, %t) metadata("wick.weight_bits": 4, "wick.weight_format": "int4 per channel", "wick.weight_scale_bits": 4.0)
    return %y)"});
}

TEST(QuantizeTest, KeepsAWriteInPlaceAndLeavesIntsAlone) {
  ExpectRewrite(
      With("default { input { fixed_point { bits: 8 fraction_bits: 4 } } }"),
      {"(%x: f32[n], %i: i64[n]) -> f32[n]", R"(
    %y: f32[n] = aten.add_.Tensor(%x, %i)
    return %y)",
       R"(
    %q: f32[n] = wick.fake_quantize.default(%x, -128.0, 127.0, "fixed", 0.0625, [], 0, none, 0) metadata("wick.part": "quantizer")
    %c: f32[n] = aten.copy_.default(%x, %q) metadata("wick.part": "step")
    %y: f32[n] = aten.add_.Tensor(%c, %i) metadata("wick.input_bits": 8, "wick.input_format": "fixed8.4")
    return %y)"});
}

TEST(QuantizeTest, TakesNoArithmeticOnWeightsAlone) {
  EXPECT_THAT(RunOnText(With("rules { operators: 'add' }"), R"(
    func @f() -> f32[2] {
      %w: f32[2] = param "w"
      %y: f32[2] = aten.add.Tensor(%w, 1)
      return %y
    })"),
              FailsWith("rule 1: it matches no node"));
}

}  // namespace
}  // namespace wick
