#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

TEST(FreezeWeightsTest, FreezesOnce) {
  EXPECT_TRUE(RunOnText("freeze_weights", R"(weight "w": f32[])")->frozen);
  ASSERT_OK(RunOnText("freeze_weights",
                      "frozen"));  // Which checks that it reports no change.
}

}  // namespace
}  // namespace wick
