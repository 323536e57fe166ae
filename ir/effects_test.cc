#include "ir/effects.h"

#include "absl/strings/str_cat.h"
#include "ir/alias_analysis.h"
#include "ir/parser.h"
#include "ir/support/testing.h"

namespace wick::ir {
namespace {

// The effects of `call`, spelt out.
std::string EffectsText(std::string_view call) {
  const Program program = Parse(absl::StrCat("func @f(%x: f32[2], %m: f32[2], "
                                             "%on: bool) -> () { %y: f32[2] = ",
                                             call, " return }"))
                              .value();
  const Effects effects =
      EffectsOf(*program.functions[0]->body().nodes().front());
  if (effects.is_opaque) return "anything";
  std::string text = effects.draws_random ? "random " : "";
  for (const Value* value : effects.written)
    absl::StrAppend(&text, "writes:", value->name(), " ");
  for (const Value* value : effects.aliased)
    absl::StrAppend(&text, "aliases:", value->name(), " ");
  return text;
}

TEST(EffectsTest, FollowsSchemas) {
  EXPECT_EQ(EffectsText("aten.add.Tensor(%x, %m)"), "");
  EXPECT_EQ(EffectsText("aten.add_.Tensor(%x, %m)"), "writes:x aliases:x ");
  EXPECT_EQ(EffectsText("aten.t.default(%x)"), "aliases:x ");
  EXPECT_EQ(EffectsText("aten.rand_like.default(%x)"), "random ");
}

TEST(EffectsTest, KnowsWhereSchemasMislead) {
  EXPECT_EQ(EffectsText("aten.dropout.default(%x, 0.5, false)"), "aliases:x ");
  EXPECT_EQ(EffectsText("aten.dropout.default(%x, 0.5, %on)"),
            "random aliases:x ");
  EXPECT_EQ(EffectsText("aten.einsum.default(\"i->i\", [%x])"), "aliases:x ");
  EXPECT_EQ(EffectsText("aten._unsafe_view.default(%x, [2])"), "aliases:x ");
  EXPECT_EQ(EffectsText("aten.batch_norm.default(%x, none, none, %m, none, "
                        "true, 0.1, 0.1, true)"),
            "writes:m ");
  EXPECT_EQ(EffectsText("aten.batch_norm.default(%x, none, none, %m, %m, "
                        "false, 0.1, 0.1, true)"),
            "");
  EXPECT_EQ(
      EffectsText("aten.scaled_dot_product_attention.default(%x, %x, %x)"), "");
  EXPECT_EQ(
      EffectsText(
          "aten.scaled_dot_product_attention.default(%x, %x, %x, none, 0.1)"),
      "random ");
}

TEST(EffectsTest, AnUnknownOperatorMayDoAnything) {
  EXPECT_EQ(EffectsText("my.op.default(%x)"), "anything");
}

TEST(AliasAnalysisTest, FollowsViewsRegionsAndArguments) {
  ASSERT_OK_AND_ASSIGN(Program program, Parse(R"(
    func @f(%x: f32[2], %y: f32[2], %c: bool) -> f32[2] {
      %a: f32[2] = aten.neg.default(%x)
      %b: f32[2] = aten.neg.default(%x)
      %view: f32[2] = aten.t.default(%a)
      %either: f32[2] = if %c { yield %view } else { yield %view }
      %0: f32[2] = aten.relu_.default(%either)
      %1: f32[2] = aten.relu_.default(%y)
      return %b
    })"));
  const Function& function = *program.functions[0];
  const AliasAnalysis aliases(function);
  const std::vector<Node*> nodes(function.body().nodes().begin(),
                                 function.body().nodes().end());
  const Value *a = nodes[0]->result(), *b = nodes[1]->result();
  EXPECT_TRUE(aliases.IsWritten(a));
  EXPECT_FALSE(aliases.IsWrittenBetween(a, *nodes[0], *nodes[4]));
  EXPECT_TRUE(aliases.IsWrittenBetween(a, *nodes[0], *nodes[5]));
  EXPECT_FALSE(aliases.IsWritten(b));
  EXPECT_TRUE(aliases.Escapes(b));
  EXPECT_FALSE(aliases.Escapes(a));
  EXPECT_TRUE(aliases.IsWritten(function.body().arguments()[0]));
}

}  // namespace
}  // namespace wick::ir
