#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "frontend/parser/limits.h"
#include "frontend/parser/parser.h"
#include "frontend/parser/printer.h"
#include "ir/support/testing.h"

namespace wick::parser {
namespace {

std::string Repeat(std::string_view text, int count) {
  std::string repeated;
  for (int i = 0; i < count; ++i) repeated += text;
  return repeated;
}

TEST(ErrorsTest, ShowTheLineWithACaretUnderTheCharacter) {
  EXPECT_EQ(Parse("if a:\n\t\u00E9 = 1 2\n", "net.py").status(),
            absl::InvalidArgumentError(
                "expected the end of the line, but found an integer\n"
                "  net.py:2:8\n"
                "     2 | \t\u00E9 = 1 2\n"
                "       | \t      ^"));
}

TEST(ErrorsTest, SayWhatAndWhere) {
  struct Case {
    std::string_view source, what, where;
  };
  constexpr Case kCases[] = {
      {"a = (b,\n c", "'(' is never closed", "1:5"},
      {"a = [b)", "')' does not close '['", "1:7"},
      {"a}", "unmatched '}'", "1:2"},
      {"a ? b", "invalid character '?'", "1:3"},
      {"a\u00B2", "invalid character '\u00B2'", "1:2"},
      {"\u0E33", "invalid character", "1:1"},  // ID_Start, but not XID_Start.
      {std::string_view("a\n\0", 3), "null byte", "2:1"},
      {"a \\ b", "after a line continuation", "1:3"},
      {"a \\\n", "ends after a line continuation", "1:3"},
      {"1__0", "invalid number", "1:1"},
      {"0b12", "invalid number", "1:1"},
      {"012", "cannot start with 0", "1:1"},
      {"a = 'b\n'", "unterminated string", "1:5"},
      {"'''a\nb", "unterminated string", "1:1"},
      {R"('a\x4')", "malformed escape", "1:3"},
      {"b'\u00E9'", "only hold ASCII", "1:3"},
      {"b'a' 'b'", "cannot join bytes", "1:6"},
      {"f'a", "unterminated f-string", "1:1"},
      {"f'{a'", "'{' is never closed", "1:3"},
      {"f'a}'", "single '}'", "1:4"},
      {"f'{}'", "expected an expression", "1:4"},
      {"f'{a!x}'", "'s', 'r' or 'a'", "1:6"},
      {" a", "unexpected indent", "1:2"},
      {"if a:\n", "expected an indented block", "1:6"},
      {"if a:\n    b\n  c", "unindent does not match", "3:3"},
      {"if a:\n\tb\n        c", "tabs and spaces", "3:9"},
      {"if a\n  b", "expected ':'", "1:5"},
      {"a + not b", "expected an expression, but found 'not'", "1:5"},
      {"a := 1", "but found ':='", "1:3"},
      {"a, f() = b", "cannot assign", "1:4"},
      {"a, b += c", "single target", "1:1"},
      {"del *a", "cannot delete", "1:5"},
      {"(*a)", "expected ','", "1:4"},
      {"[*a for a in b]", "cannot unpack", "1:2"},
      {"f(a=1, b)", "positional argument follows", "1:8"},
      {"f(**a, *b)", "'*' cannot follow", "1:8"},
      {"f(a, b for b in c)", "needs parentheses", "1:6"},
      {"def f(a=1, b): c", "without a default", "1:12"},
      {"def f(*, **a): b", "bare '*'", "1:7"},
      {"def f(/): a", "'/' must come", "1:7"},
      {"def f[](): a", "a type parameter", "1:7"},
      {"from a import b,", "expected a name", "1:17"},
      {"with (a as b, c d): e", "expected ')'", "1:17"},
      {"try: a\nelse: b", "'except' or 'finally'", "2:1"},
      {"try: a\nexcept E: b\nexcept* F: c", "cannot have both", "3:1"},
      {"match a:\n b", "expected 'case'", "2:2"},
      {"match a:\n case *b: c", "must be in a sequence", "2:7"},
      {"match a:\n case 1 + 2: c", "an imaginary number", "2:11"},
      {"match a:\n case C(b=1, c): d", "positional pattern", "2:14"},
      {"match a:\n case b as _: c", "cannot capture", "2:12"},
      {"'\xE9'", "not valid UTF-8", "1:2"},
      {"# coding: klingon", "unknown encoding 'klingon'", "1:11"},
      {"# coding: ascii\n'\xE9'", "not valid ascii", "2:2"},
      {"\xEF\xBB\xBF# coding: latin-1", "byte order mark", "1:11"},
  };
  for (const auto& [source, what, where] : kCases) {
    const absl::Status status = Parse(source, "m.py").status();
    EXPECT_THAT(status, FailsWith(what)) << source;
    EXPECT_THAT(status, FailsWith(absl::StrCat("m.py:", where, "\n")))
        << source;
  }
}

// Source of any depth: start, `open` n times, middle, `close` n times.
struct Nest {
  std::string_view start, open, middle, close;

  std::string AtDepth(int depth) const {
    return absl::StrCat(start, Repeat(open, depth), middle,
                        Repeat(close, depth));
  }
};

// At `depth` it prints as written, and far deeper it is refused with `error`.
void ExpectLimit(const Nest& nest, int depth, std::string_view error) {
  SCOPED_TRACE(nest.AtDepth(1));
  const std::string source = nest.AtDepth(depth);
  ASSERT_OK_AND_ASSIGN(const syntax::Tree tree, Parse(source, "m.py"));
  EXPECT_TRUE(Print(*tree.root) == source + "\n");
  EXPECT_THAT(Parse(nest.AtDepth(depth + 10), "m.py"), FailsWith(error));
  EXPECT_THAT(Parse(nest.AtDepth(100'000), "m.py"), FailsWith(error));
}

TEST(LimitsTest, BoundChainsAndLadders) {
  constexpr Nest kNests[] = {
      {"", "", "a", " + a"},
      {"", "", "a", " ** a"},
      {"", "", "a", ".b"},
      {"", "", "a", "()"},
      {"", "-", "a", ""},
      {"", "not ", "a", ""},
      {"", "lambda: ", "a", ""},
      {"", "a if b else ", "c", ""},
      {"", "", "if a:\n    b", "\nelif a:\n    b"},
  };
  for (const Nest& nest : kNests) {
    ExpectLimit(nest, kMaxDepth - 5, "more than 3000 levels deep");
  }
  ExpectLimit({"", "lambda a=", "b", ": c"}, kMaxDepth / 2 - 5, "levels deep");
}

TEST(LimitsTest, BoundBrackets) {
  constexpr std::string_view kError = "more than 200 nested brackets";
  ExpectLimit({"", "[", "a", "]"}, kMaxBrackets, kError);
  ExpectLimit({"", "f(", "a", ")"}, kMaxBrackets, kError);
  ExpectLimit({"", "f'{", "a", "}'"}, kMaxBrackets / 2, kError);
}

TEST(LimitsTest, BoundIndentation) {
  std::string source;
  for (int i = 0; i <= kMaxIndents; ++i) {
    absl::StrAppend(&source, "\n", Repeat(" ", i), "if a:");
  }
  ASSERT_OK(Parse(source + "b", "m.py"));
  EXPECT_THAT(
      Parse(absl::StrCat(source, "\n", Repeat(" ", kMaxIndents + 1), "b"),
            "m.py"),
      FailsWith("more than 100 levels of indentation"));
}

TEST(LimitsTest, LeaveFlatListsUnbounded) {
  for (const std::string_view item : {" or a", " < a", ", a", " = a", "\na"}) {
    const std::string source = absl::StrCat("a", Repeat(item, 100'000), "\n");
    ASSERT_OK_AND_ASSIGN(const syntax::Tree tree, Parse(source, "m.py"));
    EXPECT_TRUE(Print(*tree.root) == source) << item;
  }
}

}  // namespace
}  // namespace wick::parser
