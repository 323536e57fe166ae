#include "passes/partition/partition.h"

#include <string_view>

#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/support/testing.h"

namespace wick {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::Not;

// The second layer runs only if `deep` is set.
constexpr std::string_view kProgram = R"(
  func @forward(%x: f32[n], %deep: bool) -> f32[n] {
    %v: f32[1] = param "a.weight"  at self.a
    %w: f32[1] = param "b.weight"  at self.b
    %y: f32[n] = if %deep {  at self
      %a: f32[n] = aten.mul.Tensor(%x, %v)  at self.a
      %b: f32[n] = aten.mul.Tensor(%a, %w)  at self.b
      yield %b
    } else {
      %c: f32[n] = aten.mul.Tensor(%x, %v)  at self.a@1
      yield %c
    }
    %z: f32[n] = aten.neg.default(%y)  at self
    return %z
  }
  module "": "net:Net"
  module "a": "net:Layer"
  module "b": "net:Layer")";

absl::StatusOr<Partition> Cut(const PartitionOptions& options) {
  WICK_ASSIGN_OR_RETURN(const ir::Program program, ir::Parse(kProgram));
  return PartitionProgram(program, options);
}

TEST(PartitionTest, CutsBothSidesOfABranch) {
  ASSERT_OK_AND_ASSIGN(const Partition cut, Cut({.targets = {"Layer"}}));
  ASSERT_EQ(cut.pieces.size(), 3);
  EXPECT_THAT(cut.pieces[1].input_names, ElementsAre("x", "deep"));
  EXPECT_THAT(cut.pieces[1].consumed_names, ElementsAre("x"));
  EXPECT_THAT(cut.pieces[1].output_names, ElementsAre("a"));
  EXPECT_THAT(cut.pieces[2].consumed_names, ElementsAre("deep", "a"));
  EXPECT_THAT(cut.pieces[2].output_names, ElementsAre("output"));
}

TEST(PartitionTest, ExtractsAPieceWithOnlyItsWeights) {
  ASSERT_OK_AND_ASSIGN(const Partition cut, Cut({.targets = {"Layer"}}));
  ASSERT_OK_AND_ASSIGN(const ir::Program last, cut.Extract(2, 3));
  EXPECT_THAT(last.weights, ElementsAre(Key("b.weight")));
  EXPECT_THAT(ir::Print(last), HasSubstr("aten.neg"));
  ASSERT_OK(ir::Parse(ir::Print(last)));
}

TEST(PartitionTest, CanEndWithTheLastTarget) {
  ASSERT_OK_AND_ASSIGN(const Partition cut,
                       Cut({.targets = {"Layer"}, .computes_output = false}));
  EXPECT_THAT(cut.pieces.back().output_names, IsEmpty());
  EXPECT_THAT(ir::Print(cut.program), Not(HasSubstr("aten.neg")));
}

}  // namespace
}  // namespace wick
