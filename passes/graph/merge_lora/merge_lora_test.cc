#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

// A layer with an adapter that takes `input`.
absl::StatusOr<ir::Program> Merge(const std::string& input) {
  return RunOnText("merge_lora",
                   R"(
    func @f(%x: f32[n, 2], %other: f32[n, 2]) -> f32[n, 1] {
      %w: f32[1, 2] = param "w"
      %y: f32[n, 1] = aten.linear.default(%x, %w)
      %a: f32[1, 2] = param "a"
      %0: f32[n, 1] = aten.linear.default()" +
                       input + R"(, %a) metadata("wick.part": "step")
      %b: f32[1, 1] = param "b"
      %1: f32[n, 1] = aten.linear.default(%0, %b) metadata("wick.part": "step")
      %z: f32[n, 1] = aten.add.Tensor(%y, %1, 0.5) metadata("wick.part": "adapter_sum")
      return %z
    })",
                   {{"w", {1, 2}}, {"a", {10, 20}}, {"b", {4}}});
}

TEST(MergeLoraTest, AddsTheScaledProductToTheWeight) {
  ASSERT_OK_AND_ASSIGN(const ir::Program program, Merge("%x"));
  ASSERT_EQ(program.weights.size(), 1);
  ASSERT_OK_AND_ASSIGN(const ir::HostTensor weight,
                       program.weights.begin()->second.data->ToHost());
  const auto* numbers = reinterpret_cast<const float*>(weight.storage.data());
  EXPECT_THAT(std::vector(numbers, numbers + 2), testing::ElementsAre(21, 42));
}

TEST(MergeLoraTest, RefusesAnAdapterWithAnotherInput) {
  EXPECT_THAT(Merge("%other"), FailsWith("cannot be merged"));
}

}  // namespace
}  // namespace wick
