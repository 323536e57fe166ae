#include "frontend/parser/parser.h"
#include "frontend/parser/printer.h"
#include "ir/support/files.h"
#include "ir/support/testing.h"
#include "passes/manager/manager.h"
#include "passes/manager/source_testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

absl::StatusOr<bool> DropLast(syntax::Tree& tree) {
  if (tree.root->body.size() < 2) return false;
  tree.root->body.pop_back();
  return true;
}
absl::StatusOr<bool> GiveUp(syntax::Tree&) {
  return absl::InternalError("no luck");
}
absl::StatusOr<bool> Keep(ir::Program&) { return false; }

WICK_REGISTER_SOURCE_PASS("drop_last", DropLast, "Drops a statement.");
WICK_REGISTER_SOURCE_PASS("give_up", GiveUp, "");
WICK_REGISTER_GRAPH_PASS("keep", Keep, "");

TEST(SourceManagerTest, RunsFixedPointsWithReportsAndDumps) {
  ASSERT_OK_AND_ASSIGN(syntax::Tree tree, parser::Parse("a; b; c", "f.py"));
  ASSERT_OK_AND_ASSIGN(
      const Pipeline pipeline,
      Pipeline::Parse("steps { fixed_point { steps { pass: 'drop_last' } } }"));
  std::vector<PassReport> reports;
  const std::string dumps = testing::TempDir() + "source_dumps";
  ASSERT_OK(RunPipeline(tree, pipeline, parser::Print, {dumps, &reports}));
  EXPECT_EQ(parser::Print(*tree.root), "a\n");
  EXPECT_EQ(reports.size(), 3);
  EXPECT_EQ(*ReadFile(dumps + "/001_drop_last.py"), "a\nb\n");
}

TEST(SourceManagerTest, NamesThePassAtFault) {
  EXPECT_THAT(RunOnSource("give_up", "a"),
              FailsWith("the pass 'give_up' failed: no luck"));
}

TEST(SourceManagerTest, RefusesAPassOfTheOtherKind) {
  EXPECT_THAT(RunOnSource("keep", "a"),
              FailsWith("'keep' works on a captured program, not on Python"));
  EXPECT_THAT(
      RunOnText("drop_last", "func @f(%x: f32[]) -> f32[] { return %x }"),
      FailsWith("'drop_last' works on Python source, not on a captured"));
}

TEST(SourceManagerTest, ListsSourcePassesApart) {
  EXPECT_THAT(DescribePasses(),
              testing::HasSubstr("Source passes:\n  drop_last "));
}

}  // namespace
}  // namespace wick
