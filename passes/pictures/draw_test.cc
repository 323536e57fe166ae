#include "passes/pictures/draw.h"

#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "ir/parser.h"
#include "ir/support/testing.h"

namespace wick {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

std::string_view Between(std::string_view text, std::string_view before,
                         std::string_view after) {
  text.remove_prefix(text.find(before) + before.size());
  return text.substr(0, text.find(after));
}

std::string DotOf(std::string_view text, const DrawOptions& options = {}) {
  const absl::StatusOr<ir::Program> program = ir::Parse(text);
  if (!program.ok()) return program.status().ToString();
  const absl::StatusOr<std::string> dot =
      RenderPicture(*program, "dot", options);
  return dot.ok() ? *dot : dot.status().ToString();
}

// Each edge as "from > to", by the titles that begin the tooltips.
std::vector<std::string> EdgesOf(std::string_view text) {
  const std::string dot = DotOf(text);
  std::map<std::string_view, std::string_view> titles;
  std::vector<std::string> edges;
  for (const std::string_view line : absl::StrSplit(dot, '\n')) {
    const std::vector<std::string_view> words =
        absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (words.size() < 3) continue;
    if (words[1] == "->" && line.find("invis") == line.npos) {
      const std::string_view from = titles.at(words[0]);
      // A fork has no title, and stands for what leads to it.
      if (!titles.try_emplace(words[2], from).second) {
        edges.push_back(absl::StrCat(from, " > ", titles.at(words[2])));
      }
    } else if (words[1].starts_with("[label")) {
      const std::string_view tip = Between(line, "tooltip=\"", "\"");
      titles[words[0]] = tip.substr(0, tip.find("\\n"));
    }
  }
  if (titles.empty()) return {dot};
  return edges;
}

TEST(DrawTest, LeavesOutWeightsAndArithmeticOnSizes) {
  EXPECT_THAT(EdgesOf(R"(
    func @f(%x: f32[n, 4]) -> f32[?] {
      %w: f32[4] = param "scale"
      %n: int(n) = prim.size(%x, 0)
      %m: int(4*n) = prim.mul(%n, 4)
      %a: f32[n, 4] = aten.mul.Tensor(%x, %w)
      %b: f32[4*n] = aten.view.default(%a, [%m])
      return %b
    }
    weight "scale": f32[4])"),
              UnorderedElementsAre("x > mul", "mul > view", "view > output"));
}

TEST(DrawTest, FollowsNumbersThatComeFromTensors) {
  EXPECT_THAT(EdgesOf(R"(
    func @f(%x: i64[]) -> f32[?] {
      %k: int = aten.item.default(%x)
      %m: int = prim.add(%k, 1)
      %a: f32[?] = aten.ones.default([%m])
      return %a
    })"),
              UnorderedElementsAre("x > ones", "ones > output"));
}

TEST(DrawTest, LeadsAWriteThroughAViewToLaterReaders) {
  EXPECT_THAT(EdgesOf(R"(
    func @f(%x: f32[4, 4]) -> f32[4, 4] {
      %row: f32[4] = aten.select.int(%x, 0, 0)
      %same: f32[4] = aten.zero_.default(%row)
      %a: f32[4, 4] = aten.neg.default(%x)
      return %a
    })"),
              UnorderedElementsAre("x > select", "select > zero_",
                                   "zero_ > neg", "neg > output"));
}

TEST(DrawTest, KeepsAWriteOnOneSideFromTheOther) {
  EXPECT_THAT(EdgesOf(R"(
    func @f(%x: f32[4], %flag: bool) -> f32[4] {
      if %flag {
        %same: f32[4] = aten.zero_.default(%x)
        yield
      } else {
        %unused: f32[4] = aten.neg.default(%x)
        yield
      }
      return %x
    })"),
              UnorderedElementsAre("flag > if flag", "if flag > zero_",
                                   "if flag > neg", "x > zero_", "x > neg",
                                   "zero_ > output", "x > output"));
}

TEST(DrawTest, DrawsTheNodesOfCalledFunctions) {
  EXPECT_THAT(EdgesOf(R"(
    func @f(%x: f32[4]) -> f32[4] {
      %a: f32[4] = call @g(%x)
      return %a
    }
    func @g(%y: f32[4]) -> f32[4] {
      %b: f32[4] = aten.neg.default(%y)
      return %b
    }
    method "forward" = @f("x": _) -> _)"),
              UnorderedElementsAre("x > neg", "neg > output"));
}

TEST(DrawTest, DrawsOperatorsThatAreNotRegistered) {
  EXPECT_THAT(EdgesOf(R"(
    func @f(%x: f32[4]) -> f32[4] {
      %a: f32[4] = my.op.default(%x, 3)
      return %a
    })"),
              UnorderedElementsAre("x > my.op", "my.op > output"));
}

TEST(DrawTest, ShortensSizesOnEdges) {
  EXPECT_THAT(DotOf(R"(
    func @f(%x: f32[floordiv(h + 3, 4), floordiv(w, 2), floordiv(h + 2, 4), h]) -> f32[] {
      %a: f32[] = aten.sum.default(%x)
      return %a
    })"),
              HasSubstr("f32[⌈h/4⌉, ⌊w/2⌋, …, h"));
}

TEST(DrawTest, EscapesWhatIsNoText) {
  ASSERT_OK_AND_ASSIGN(ir::Program program, ir::Parse(R"(
    func @f(%x: f32[4]) -> f32[4] {
      %a: f32[4] = aten.neg.default(%x)
      return %a
    })"));
  program.functions[0]->body().nodes().front()->metadata["note"] =
      "a\xff\xc3 b\x01\xed\xa0\x80 </script><!-- \xef\xbf\xbe é";
  ASSERT_OK_AND_ASSIGN(const std::string page, RenderPicture(program, "html"));
  EXPECT_THAT(page, HasSubstr(R"(a\\xff\\xc3 b\\x01\\xed\\xa0\\x80 )"
                              R"(\u003c/script>\u003c!-- \\ufffe é)"));
  ASSERT_OK_AND_ASSIGN(const std::string dot, RenderPicture(program, "dot"));
  EXPECT_THAT(dot, Not(HasSubstr("\xff")));
  EXPECT_THAT(dot, Not(HasSubstr("\x01")));
}

TEST(DrawTest, RefusesOptionsThatMakeNoSense) {
  ASSERT_OK_AND_ASSIGN(const ir::Program program,
                       ir::Parse("func @forward() -> () { return }"));
  EXPECT_THAT(RenderPicture(program, "dot", {.depth = -1}),
              FailsWith("0 or more"));
  EXPECT_THAT(RenderPicture(program, "dot", {.method = "foward"}),
              FailsWith("did you mean 'forward'"));
  EXPECT_THAT(RenderPicture(program, "svg -o x"), FailsWith("no format"));
  EXPECT_THAT(Draw(program, "picture"), FailsWith("needs a suffix"));
}

}  // namespace
}  // namespace wick
