#include "frontend/parser/parser.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "frontend/parser/printer.h"
#include "ir/support/testing.h"
#include "ir/syntax/walk.h"

namespace wick::parser {
namespace {

using Case = std::pair<std::string_view, std::string_view>;
using ::testing::ElementsAre;

// "BinOp(a UnaryOp(b))": a name's id, with `=` if it is assigned and `~` if it
// is deleted, or a node's kind and children.
std::string Outline(const syntax::Node& node) {
  if (const auto* name = node.As<syntax::Name>()) {
    return absl::StrCat(name->id, name->ctx == syntax::Context::kStore ? "="
                                  : name->ctx == syntax::Context::kDel ? "~"
                                                                       : "");
  }
  std::string children;
  syntax::ForEachChild(node, [&](const syntax::Node& child) {
    absl::StrAppend(&children, children.empty() ? "" : " ", Outline(child));
  });
  return absl::StrCat(KindName(node.kind), "(", children, ")");
}

void AppendRanges(const syntax::Node& parent, std::vector<std::string>& out) {
  syntax::ForEachChild(parent, [&](const syntax::Node& node) {
    const syntax::SourceRange& range = node.range;
    out.push_back(absl::StrFormat("%s %d:%d-%d:%d", KindName(node.kind),
                                  range.line, range.column, range.end_line,
                                  range.end_column));
    AppendRanges(node, out);
  });
}

std::vector<std::string> Ranges(std::string_view source) {
  const absl::StatusOr<syntax::Tree> tree = Parse(source, "m.py");
  if (!tree.ok()) return {tree.status().ToString()};
  std::vector<std::string> ranges;
  AppendRanges(*tree->root, ranges);
  return ranges;
}

TEST(ParserTest, BuildsTheTreeOfCPython) {
  constexpr Case kCases[] = {
      {"a - b - c * d", "ExprStmt(BinOp(BinOp(a b) BinOp(c d)))"},
      {"-a ** b ** -c", "ExprStmt(UnaryOp(BinOp(a BinOp(b UnaryOp(c)))))"},
      {"not a < b < c", "ExprStmt(UnaryOp(Compare(a b c)))"},
      {"a or b and c or d", "ExprStmt(BoolOp(a BoolOp(b c) d))"},
      {"a if b else c", "ExprStmt(IfExp(b a c))"},
      {"a, [*b], c.d = e",
       "Assign(Tuple(a= List(Starred(b=)) Attribute(c)) e)"},
      {"del (a, b), c[d]", "Delete(Tuple(a~ b~) Subscript(c d))"},
      {"[a for b in (c := d)]",
       "ExprStmt(ListComp(a Comprehension(b= NamedExpr(c= d))))"},
      {"with (a, b): pass", "With(WithItem(a) WithItem(b) Pass())"},
      {"with (a, b) as c: pass", "With(WithItem(Tuple(a b) c=) Pass())"},
      {"match (a):\n case b: pass", "Match(a MatchCase(MatchAs() Pass()))"},
      {"match (a)", "ExprStmt(Call(match a))"},
      {"type type = type", "TypeAlias(type= type)"},
      {"f'a{b:{c}}'",
       "ExprStmt(JoinedStr(Constant() "
       "FormattedValue(b JoinedStr(FormattedValue(c)))))"},
  };
  for (const auto& [source, expected] : kCases) {
    ASSERT_OK_AND_ASSIGN(const syntax::Tree tree, Parse(source, "m.py"));
    ASSERT_EQ(tree.root->body.size(), 1) << source;
    EXPECT_EQ(Outline(*tree.root->body[0]), expected);
  }
}

TEST(ParserTest, RangesLeaveOutGroupingParentheses) {
  EXPECT_THAT(Ranges("((a) + (b,))"),
              ElementsAre("ExprStmt 1:0-1:12", "BinOp 1:1-1:11", "Name 1:2-1:3",
                          "Tuple 1:7-1:11", "Name 1:8-1:9"));
}

TEST(ParserTest, RangesOfBlocksEndWithTheirLastStatement) {
  EXPECT_THAT(Ranges("@d\nclass C:\n  if a: pass\n  elif b:\n    pass\n\n# c"),
              ElementsAre("ClassDef 2:0-5:8", "If 3:2-5:8", "Name 3:5-3:6",
                          "Pass 3:8-3:12", "If 4:2-5:8", "Name 4:7-4:8",
                          "Pass 5:4-5:8", "Name 1:1-1:2"));
}

TEST(ParserTest, RangesCountBytesAndFollowStringsOverLines) {
  EXPECT_THAT(
      Ranges("f'''\n\u00E9{a}'''"),
      ElementsAre("ExprStmt 1:0-2:8", "JoinedStr 1:0-2:8", "Constant 1:4-2:2",
                  "FormattedValue 2:2-2:5", "Name 2:3-2:4"));
}

TEST(ParserTest, ReadsLinesEncodingsAndNamesAsCPythonDoes) {
  constexpr Case kCases[] = {
      {"", ""},
      {"  # a\n\n\t\n", ""},
      {"a\r\nb\rc", "a\nb\nc\n"},
      {"'''a\r\nb\r'''", "'''a\nb\n'''\n"},
      {"a = \\\r\n  b", "a = b\n"},
      {"if a:\n\tb\n\f\tc\n \fd", "if a:\n    b\n    c\nd\n"},
      {"if a:\n  \\\n b\n  c", "if a:\n    b\n    c\n"},
      {"\xEF\xBB\xBFx", "x\n"},
      {"\xEF\xBB\xBF# coding: UTF_8-unix\nx", "x\n"},
      {"x  # \xFF", "x\n"},
      {"# -*- coding: latin-1 -*-\n'\xE9'", "'\u00E9'\n"},
      {"#!python\r# fileencoding=koi8_r\r\xD6", "\u0436\n"},
      {"# coding: shift_jis\n'\x95\x5C\\n'", "'\u8868\\n'\n"},
      {"x\n# coding: latin-1\n'\u00E9'", "x\n'\u00E9'\n"},
      {"\n\n# coding: latin-1\n'\u00E9'", "'\u00E9'\n"},
      {"\uFB01.\u00B5 = e\u0301\u00B7", "fi.\u03BC = \u00E9\u00B7\n"},
  };
  for (const auto& [source, expected] : kCases) {
    ASSERT_OK_AND_ASSIGN(const syntax::Tree tree, Parse(source, "m.py"));
    EXPECT_EQ(Print(*tree.root), expected);
  }
}

TEST(ParserTest, IgnoresTheCodingLineOfDecodedText) {
  ASSERT_OK_AND_ASSIGN(const syntax::Tree tree,
                       ParseDecoded("# coding: latin-1\n'\u00E9'", "m.py"));
  EXPECT_EQ(Print(*tree.root), "'\u00E9'\n");
}

}  // namespace
}  // namespace wick::parser
