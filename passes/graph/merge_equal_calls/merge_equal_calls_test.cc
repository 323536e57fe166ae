#include "absl/strings/substitute.h"
#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

// Two calls of one module, of which the second has `size` and runs `op`.
std::string TwoCalls(std::string_view size, std::string_view op,
                     std::string_view notes) {
  return absl::Substitute(R"(
    func @f(%x: f32[n, 2], %y: f32[$0]) -> () {
      %a: f32[n, 2] = call @a(%x)
      %b: f32[$0] = call @b(%y)
      return
    }
    func @a(%x: f32[n, 2]) -> f32[n, 2] {
      %y: f32[n, 2] = aten.relu.default(%x)
      return %y
    } calls { self.m: opaque -> opaque = [] metadata($2) }
    func @b(%x: f32[$0]) -> f32[$0] {
      %y: f32[$0] = aten.$1.default(%x)
      return %y
    } calls { self.m: opaque -> opaque = [] metadata($2) }
    method "f" = @f("x": _, "y": _) -> none)",
                          size, op, notes);
}

std::string OneFunction(std::string_view size, std::string_view shared) {
  return absl::Substitute(R"(
    func @f(%x: f32[n, 2], %y: f32[$0]) -> () {
      %a: f32[n, 2] = call @a(%x)
      %b: f32[$0] = call @a(%y)
      return
    }
    func @a(%x: f32[$1]) -> f32[$1] {
      %y: f32[$1] = aten.relu.default(%x)
      return %y
    })",
                          size, shared);
}

TEST(MergeEqualCallsTest, IgnoresTheNamesOfSymbols) {
  ExpectFunctions("merge_equal_calls", TwoCalls("m, 2", "relu", ""),
                  OneFunction("m, 2", "n, 2"));
}

TEST(MergeEqualCallsTest, ForgetsSizesThatNothingHasLookedAt) {
  ExpectFunctions("merge_equal_calls",
                  TwoCalls("n, 5", "relu", R"("any_sizes": true)"),
                  OneFunction("n, 5", "n, ?"));
}

TEST(MergeEqualCallsTest, KeepsCallsThatDiffer) {
  for (const std::string& program :
       {TwoCalls("n, 5", "relu", ""), TwoCalls("n, 2", "neg", "")})
    ExpectFunctions("merge_equal_calls", program, program);
}

}  // namespace
}  // namespace wick
