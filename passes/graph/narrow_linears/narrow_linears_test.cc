#include "passes/graph/narrow_linears/narrow_linears.h"

#include <cstring>
#include <limits>

#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

constexpr char kSignature[] = "(%x: f32[n, 4]) -> f32[n, 1]";
constexpr char kBody[] = R"(
  %w: f32[1, 4] = param "w"
  %y: f32[n, 1] = wick.linear.default(%x, %w)
  return %y)";

template <typename Element>
std::vector<Element> NumbersOf(const ir::Program& program,
                               const std::string& weight) {
  const std::string_view bytes =
      program.weights.at(weight).data->ToHost()->storage;
  std::vector<Element> numbers(bytes.size() / sizeof(Element));
  std::memcpy(numbers.data(), bytes.data(), bytes.size());
  return numbers;
}

absl::StatusOr<ir::Program> Narrowed(const std::string& type,
                                     const std::vector<float>& weight) {
  return RunOnText(
      R"(steps { pass: "narrow_linears" options { [wick.narrow_linears] { type: )" +
          type + " } } }",
      std::string("func @f") + kSignature + " {" + kBody + "}",
      {{"w", weight}});
}

TEST(NarrowLinearsTest, ScalesSoThatEachPairOfNeighboursFits) {
  ASSERT_OK_AND_ASSIGN(const ir::Program program,
                       Narrowed("INT8", {200, 54, -240, 101.5}));
  EXPECT_THAT(NumbersOf<int8_t>(program, "w.int8"),
              testing::ElementsAre(100, 27, -120, 51));
  EXPECT_THAT(NumbersOf<float>(program, "w.scales"), testing::ElementsAre(2));
  EXPECT_NEAR(*program.metadata.at(kLargestWeightError).AsReal(), 0.0015, 1e-5);
}

TEST(NarrowLinearsTest, RoundsToTheNearestEvenBfloat16) {
  ASSERT_OK_AND_ASSIGN(const ir::Program program,
                       Narrowed("BF16", {1, 257, 259, -0.0}));
  EXPECT_THAT(NumbersOf<uint16_t>(program, "w.bf16"),
              testing::ElementsAre(0x3F80, 0x4380, 0x4382, 0x8000));
}

TEST(NarrowLinearsTest, LeavesAWeightThatIsNotFinite) {
  for (float number : {std::numeric_limits<float>::infinity(),
                       std::numeric_limits<float>::quiet_NaN()}) {
    ExpectUnchanged("narrow_linears", kSignature, kBody,
                    {{"w", {1, number, 2, 3}}});
  }
}

}  // namespace
}  // namespace wick
