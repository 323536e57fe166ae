// The text form, and the verifier, whose rules are tested with bad text.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "ir/diagnostic.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/support/files.h"
#include "ir/support/testing.h"

namespace wick::ir {
namespace {

std::string Everything() {
  return ReadFile("ir/testdata/everything.wir").value();
}

TEST(TextTest, PrintsWhatItParsed) {
  ASSERT_OK_AND_ASSIGN(Program program, Parse(Everything()));
  EXPECT_EQ(Print(program), Everything());
  EXPECT_EQ(Print(program.Clone()), Everything());
  EXPECT_THAT(program.methods[0].InputPaths(),
              testing::ElementsAre("x", "batch.flip", "steps"));
  EXPECT_THAT(program.methods[0].OutputPaths(),
              testing::ElementsAre("output.y", "output.z.a"));
}

TEST(TextTest, ReplacesTheItemsOfALongListInAnyOrder) {
  constexpr int kCount = 101;
  std::string arguments = "%z: int", items = "%z";
  for (int i = 0; i < kCount; ++i) {
    absl::StrAppend(&arguments, ", %v", i, ": int");
    absl::StrAppend(&items, ", %v", i, ", %v", kCount - 1 - i);
  }
  ASSERT_OK_AND_ASSIGN(
      const Program program,
      Parse(absl::StrCat("func @f(", arguments, ") -> list<int> { return [",
                         items, "] }")));
  const Region& body = program.functions[0]->body();
  Operand::List expected = {body.arguments()[0]};
  for (int i = 0; i < kCount; ++i) {
    const int scattered = i * 37 % kCount;
    body.arguments()[1 + scattered]->ReplaceAllUsesWith(scattered);
    EXPECT_FALSE(body.arguments()[1 + scattered]->is_used());
    expected.insert(expected.end(), {i, kCount - 1 - i});
  }
  EXPECT_EQ(body.yield().operand(0), expected);
}

TEST(TextTest, ReadsWindowsText) {
  const std::string text =
      "\xEF\xBB\xBF" + absl::StrReplaceAll(Everything(), {{"\n", "\r\n"}});
  ASSERT_OK_AND_ASSIGN(Program program, Parse(text));
  EXPECT_EQ(Print(program), Everything());
}

TEST(TextTest, SurvivesEveryTruncation) {
  const std::string text = Everything();
  for (size_t size = 0; size < text.find("} calls"); ++size) {
    EXPECT_THAT(Parse(text.substr(0, size)), FailsWith("line ")) << size;
  }
}

TEST(TextTest, GivesTheLineAndColumnOfAnError) {
  EXPECT_THAT(Parse("func @f() -> int {\n  return %x\n}"),
              FailsWith("line 2, column 10: %x is not defined"));
  EXPECT_THAT(Parse("func @f(%x: f33[]) -> () { return }"),
              FailsWith("expected a type"));
  EXPECT_THAT(Parse("metadata(\"a\": " + std::string(100000, '[')),
              FailsWith("nesting"));
}

TEST(VerifierTest, RejectsBadGraphs) {
  constexpr std::pair<std::string_view, std::string_view> kCases[] = {
      {"return %c", "is not of type f32[2]"},
      {"return", "the yield has 0 values, not 1"},
      {"if %c { %y: f32[2] = a.b.c() yield } else { yield } return %y",
       "not defined here"},
      {"if %x { yield } else { yield } return %x",
       "the condition is not of type bool"},
      {"%y: f32[2] = if %c { yield %x } else { yield 1 } return %y",
       "is not of type f32[2]"},
      {"%y: int = loop (%i: int = 0) { continue_if %i } do { yield %i } return "
       "%x",
       "type bool"},
      {"%y: int = loop (%i: int = 0) { continue_if %c } do { yield 0.5 } "
       "return %x",
       "type int"},
      {"%y: int = prim.truediv(1, 2) return %x", "should be tuple<float>"},
      {"%y: int = prim.add(%x, 2) return %x", "it takes numbers"},
      {"%y: int = prim.nope() return %x", "no such primitive"},
      {"%y: int = prim.size(%x) return %x", "it takes 2 operands"},
      {"guard %c == 1 return %x", "a constant of its type"},
      {"write \"s\"(1) return %x", "no such state"},
      {"call @g() return %x", "no such function"},
      {"%y: f32[2] = call @f(%x) return %x", "has 1 values, not 2"},
  };
  for (const auto& [body, message] : kCases) {
    EXPECT_THAT(Parse(absl::StrCat("func @f(%x: f32[2], %c: bool) -> f32[2] {",
                                   body, "}")),
                FailsWith(message))
        << body;
  }
  EXPECT_THAT(
      Parse(R"(func @f() -> () { return } method "m" = @f("x": _) -> tuple())"),
      FailsWith("does not match @f"));
  EXPECT_THAT(Parse(R"(state "s": int = 0.5)"), FailsWith("value of its type"));
  EXPECT_THAT(Parse(R"(weight "w": f32[n])"), FailsWith("constant sizes"));
}

TEST(GraphTest, ModuleCallsFollowReplacedValues) {
  ASSERT_OK_AND_ASSIGN(Program program, Parse(R"(
    func @f(%x: f32[]) -> f32[] {
      %y: f32[] = aten.alias.default(%x)
      %z: f32[] = aten.neg.default(%x)
      return %y
    } calls { self: _ -> _ = [%y, %z] })"));
  Function& function = *program.functions[0];
  const std::vector<Node*> nodes = CollectPreOrder(function.body());
  Value* x = function.body().arguments()[0];
  nodes[0]->result()->ReplaceAllUsesWith(x);
  nodes[0]->Erase();
  nodes[1]->Erase();
  EXPECT_EQ(function.calls[0].leaves[0].get(), x);
  EXPECT_EQ(function.calls[0].leaves[1].get(), nullptr);
  EXPECT_EQ(x->only_user(), &function.body().yield());
}

TEST(DiagnosticTest, QuotesTheSourceLine) {
  const ModuleCall call{.path = "post"};
  const Origin origin{std::make_shared<SourceLocation>(
                          "net.py", 31, 5, 9, "Net.forward", "y = f(x)"),
                      &call};
  EXPECT_EQ(Diagnostic("it broke", origin, "a reason", "a remedy"),
            "it broke\n"
            "  net.py:31:5, in self.post (Net.forward)\n"
            "    31 | y = f(x)\n"
            "       |     ^^^^\n"
            "  why:  a reason\n"
            "  fix:  a remedy");
}

}  // namespace
}  // namespace wick::ir
