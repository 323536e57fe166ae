#include "absl/strings/str_cat.h"
#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

constexpr char kProgram[] = R"(
  weight "a": f32[2]
  weight "b": f32[2]
  func @f() -> f32[2] {
    %a: f32[2] = param "a"
    %b: f32[2] = param "b"
    %y: f32[2] = aten.add.Tensor(%a, %b)
    return %y
  })";

std::string SecondWeight(std::string_view header, const std::vector<float>& b) {
  const ir::Program program =
      RunOnText("share_weights", absl::StrCat(header, kProgram),
                {{"a", {1, 2}}, {"b", b}})
          .value();
  return ir::CollectPreOrder(program.functions[0]->body())[1]->name();
}

TEST(ShareWeightsTest, SharesEqualWeights) {
  EXPECT_EQ(SecondWeight("frozen", {1, 2}), "a");
}

TEST(ShareWeightsTest, KeepsUnequalWeights) {
  EXPECT_EQ(SecondWeight("frozen", {1, 3}), "b");
}

TEST(ShareWeightsTest, KeepsWeightsThatMayStillChange) {
  EXPECT_EQ(SecondWeight("", {1, 2}), "b");
}

}  // namespace
}  // namespace wick
