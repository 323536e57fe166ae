#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

constexpr char kSignature[] = "(%x: f32[n], %n: int(n)) -> ()";
constexpr char kQuestions[] = R"(
  %above_8: bool = prim.gt(%n, 8)
  %above_1: bool = prim.gt(%n, 1)
  %negative: bool = prim.lt(%n, 0)
)";

void Expect(const std::string& before, const std::string& after) {
  ExpectRewrite("remove_redundant_guards",
                {kSignature, kQuestions + before, kQuestions + after});
}

TEST(RemoveRedundantGuardsTest, UsesTypesAndEarlierGuards) {
  Expect(
      "guard %negative == false  guard %above_8 == true  guard %above_1 == "
      "true  return",
      "guard %above_8 == true  return");
}

TEST(RemoveRedundantGuardsTest, KeepsStrongerGuardsAndOnesThatMustFail) {
  const std::string body =
      "guard %above_1 == true  guard %above_8 == true  guard %negative == true "
      " return";
  Expect(body, body);
}

TEST(RemoveRedundantGuardsTest, KeepsARegionsFactsInsideIt) {
  Expect(
      "if %above_8 { guard %above_1 == true yield } else { guard %above_1 == "
      "true yield }"
      "guard %above_1 == true  return",
      "if %above_8 { yield } else { guard %above_1 == true yield }"
      "guard %above_1 == true  return");
}

TEST(RemoveRedundantGuardsTest, LearnsFromTheModelsOwnChecks) {
  const std::string check =
      R"(if %above_8 { yield } else { raise "E"("short") yield } )";
  Expect(check + "guard %above_1 == true  return", check + "return");
}

}  // namespace
}  // namespace wick
