#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

constexpr char kSignature[] = "(%x: f32[n, 2]) -> f32[?]";

std::string Siblings(const std::string& between, const std::string& after) {
  return R"(
    %wq: f32[3, 2] = param "q"
    %q: f32[n, 3] = aten.linear.default(%x, %wq))" +
         between + R"(
    %wk: f32[5, 2] = param "k"
    %k: f32[n, 5] = aten.linear.default(%x, %wk)
    %flat: f32[?] = aten.view.default(%k, [-1]))" +
         after + " return %flat";
}

TEST(MergeLinearsTest, JoinsWeightsAndMendsViews) {
  ExpectRewrite("merge_linears", {kSignature, Siblings("", ""), R"(
    %wq: f32[3, 2] = param "q"
    %0: f32[3, 2] = param "q"
    %1: f32[5, 2] = param "k"
    %w: f32[8, 2] = aten.cat.default([%0, %1])
    %qk: f32[n, 8] = aten.linear.default(%x, %w)
    %q: f32[n, 3] = aten.narrow.default(%qk, -1, 0, 3)
    %wk: f32[5, 2] = param "k"
    %k: f32[n, 5] = aten.narrow.default(%qk, -1, 3, 5)
    %flat: f32[?] = aten.reshape.default(%k, [-1])
    %dense: f32[?] = aten.contiguous.default(%flat)
    return %dense)"});
}

TEST(MergeLinearsTest, LeavesLayersWhoseInputChangesBetweenThem) {
  ExpectUnchanged("merge_linears", kSignature,
                  Siblings("%0: f32[n, 2] = aten.neg_.default(%x)", ""));
}

TEST(MergeLinearsTest, LeavesResultsThatAreWrittenOrWhoseStridesAreRead) {
  ExpectUnchanged("merge_linears", kSignature,
                  Siblings("", "%0: f32[?] = aten.neg_.default(%flat)"));
  ExpectUnchanged("merge_linears", kSignature,
                  Siblings("", "%0: int = prim.stride(%q, 0)"));
}

}  // namespace
}  // namespace wick
