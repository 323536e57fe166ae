#include "passes/manager/manager.h"

#include "ir/parser.h"
#include "ir/support/files.h"
#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

constexpr std::string_view kProgram = R"(
  func @f(%x: f32[]) -> f32[] { %unused: f32[] = aten.neg.default(%x) return %x }
  weight "w": f32[]  parameter "w"  frozen)";

absl::StatusOr<bool> Break(ir::Program& program) {
  program.functions[0]->body().yield().set_operands({});
  return true;
}
absl::StatusOr<bool> Flip(ir::Program& program) {
  program.frozen = !program.frozen;
  return true;
}
absl::StatusOr<bool> GiveUp(ir::Program&) {
  return absl::InternalError("no luck");
}

WICK_REGISTER_GRAPH_PASS("break", Break, "");
WICK_REGISTER_GRAPH_PASS("flip", Flip, "");
WICK_REGISTER_GRAPH_PASS("give_up", GiveUp, "");

TEST(ManagerTest, RunsDefinitionsAndFixedPointsWithOptions) {
  ASSERT_OK_AND_ASSIGN(
      const Pipeline pipeline,
      Pipeline::Parse("\xEF\xBB\xBF"
                      "define { name: 'tidy' steps { fixed_point { steps {\r\n"
                      "  pass: 'dce' options { [wick.dce] { "
                      "keep_unused_weights: true } } } } } }\r\n"
                      "steps { pipeline: 'tidy' }"));
  const ir::Program before = ir::Parse(kProgram).value();
  std::vector<PassReport> reports;
  const std::string dumps = testing::TempDir() + "dumps";
  ASSERT_OK_AND_ASSIGN(const ir::Program after,
                       RunPipeline(before, pipeline, {dumps, &reports}));
  EXPECT_EQ(before.functions[0]->body().nodes().size(), 2);
  EXPECT_EQ(after.functions[0]->body().nodes().size(), 1);
  EXPECT_TRUE(after.weights.contains("w"));
  ASSERT_EQ(reports.size(), 2);
  EXPECT_TRUE(reports[0].changed && !reports[1].changed);
  EXPECT_THAT(*ReadFile(dumps + "/000_input.wir"),
              testing::HasSubstr("aten.neg"));
  EXPECT_THAT(*ReadFile(dumps + "/001_dce.wir"),
              testing::Not(testing::HasSubstr("aten.neg")));
}

TEST(ManagerTest, NamesThePassAtFault) {
  EXPECT_THAT(RunOnText("break", kProgram),
              FailsWith("the pass 'break' broke the program"));
  EXPECT_THAT(RunOnText("give_up", kProgram),
              FailsWith("the pass 'give_up' failed: no luck"));
  EXPECT_THAT(RunOnText("steps { fixed_point { max_rounds: 3 steps { pass: "
                        "'flip' } steps { pass: 'dce' } } }",
                        kProgram),
              FailsWith("no fixed point after 3 rounds: flip still changed"));
}

TEST(PipelineTest, GivesTheLineAndTheNearestName) {
  constexpr std::pair<std::string_view, std::string_view> kCases[] = {
      {"steps { pass: 'dce' }\nsteps {\n  pass: 'dse' }",
       "p:3:3: there is no pass 'dse'; did you mean 'dce'?"},
      {"steps: [{ pass: 'dce' },\n { pass: 'flop' }]",
       "p:2:4: there is no pass 'flop'"},
      {"steps { pass: 'dce' options { [wick.dce] {\n keep_unused: true } } }",
       "p:2:2: wick.DceOptions has no field 'keep_unused'; did you mean "
       "'keep_unused_weights'?"},
      {"steps { pass: 'dce'\n options { [wick.dse]\n {} } }",
       "p:2:13: no pass has the options 'wick.dse'; did you mean 'wick.dce'?"},
      {"step { }",
       "p:1:1: wick.PipelineProto has no field 'step'; did you mean 'steps'?"},
      {"steps { pass: 'flip' options { [wick.dce] {} } }",
       "'flip' does not take the options"},
      {"define { name: 'tidy' }\nsteps { pipeline: 'tody' }",
       "p:2:9: there is no pipeline 'tody'; did you mean 'tidy'?"},
      {"\nsteps { }", "p:2:1: a step needs a pass"},
      {"steps { fixed_point { max_rounds: 0 } }", "at least 1"},
      {"steps {", "p:1:8: "},
  };
  for (const auto& [text, message] : kCases) {
    EXPECT_THAT(Pipeline::Parse(text, "p"), FailsWith(message));
  }
  EXPECT_THAT(Pipeline::Resolve("dcee"), FailsWith("did you mean 'dce'?"));
  EXPECT_THAT(Pipeline::Resolve("absent.txtpb"), FailsWith("No such file"));
}

TEST(PipelineTest, ACarriageReturnEndsAComment) {
  EXPECT_EQ(Pipeline::Parse("# Tidy.\rsteps { pass: 'dce' }")->steps.size(), 1);
}

TEST(PipelineTest, DescribesOptionsWithTheirDefaults) {
  EXPECT_THAT(DescribePasses(),
              testing::HasSubstr(
                  "options { [wick.dce] { keep_unused_weights: false } }"));
}

}  // namespace
}  // namespace wick
