#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

TEST(RemoveDropoutTest, RemovesDropoutThatIsOff) {
  ExpectRewrite("remove_dropout", {"(%x: f32[2]) -> f32[2]", R"(
    %a: f32[2] = aten.dropout.default(%x, 0.5, false)
    %b: f32[2] = aten.feature_dropout_.default(%a, 0.0, true)
    return %b)",
                                   "return %x"});
}

TEST(RemoveDropoutTest, KeepsDropoutThatMayBeOnOrMayFail) {
  ExpectUnchanged("remove_dropout", "(%x: f32[2], %on: bool) -> ()", R"(
    %a: f32[2] = aten.dropout.default(%x, 0.5, true)
    %b: f32[2] = aten.dropout.default(%x, 0.5, %on)
    %c: f32[2] = aten.dropout.default(%x, 1.5, false)
    return)");
}

TEST(RemoveDropoutTest, KeepsDropoutThatAloneGivesItsResultARank) {
  ExpectUnchanged(
      "remove_dropout", "(%x: tensor) -> f32[2]",
      "%a: f32[2] = aten.dropout.default(%x, 0.5, false) return %a");
}

}  // namespace
}  // namespace wick
