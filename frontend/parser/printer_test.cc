#include "frontend/parser/printer.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "frontend/parser/parser.h"
#include "ir/support/testing.h"
#include "ir/syntax/tree.h"
#include "ir/syntax/walk.h"

namespace wick::parser {
namespace {

using Case = std::pair<std::string_view, std::string_view>;

std::string Reprint(std::string_view source) {
  const absl::StatusOr<syntax::Tree> tree = Parse(source, "m.py");
  return tree.ok() ? Print(*tree->root) : tree.status().ToString();
}

// Each of these prints as it is written.
constexpr std::string_view kCanonical[] = {
    "a = b, c = [d, *e] = yield f, g",
    "a **= 2\na //= b\na >>= yield\na @= b",
    "a: int\n(a): int = 1\na.b: T = c, d",
    "del a, (b, c), d[0]",
    "global a, b\nnonlocal c",
    "assert a, 'why'\nraise\nraise E from e",
    "import a.b as c, d\nfrom . import *\nfrom ....a.b import c as d, e",
    "if a:\n    pass\nelif b := c:\n    break\nelse:\n    continue",
    "if a:\n    b\nelse:\n    if c:\n        d\n    e",
    "while a:\n    b\nelse:\n    c",
    "async for a, *b in c:\n    d\nelse:\n    e",
    "async with a as (b, c), d:\n    e",
    "with ((a, b)):\n    c",
    "try:\n    a\nexcept (E, F) as e:\n    b\nexcept:\n    c\nelse:\n    d",
    "try:\n    a\nexcept* E:\n    b\nfinally:\n    c",
    ("@a.b(c)\nasync def f(a, b=1, /, c: T = 2, *d: *Ts, e, f=3, **g) -> R:\n"
     "    return await a, b"),
    "def f[T: int = str, *Ts = *U, **P = [int]](*, a):\n    yield from a",
    "@a\nclass C[T](B, *c, metaclass=M, **d):\n    pass",
    "type A[T] = list[T]",
    "match = type(case)\nmatch(a)[b]: type = _\nmatch * a",
    "match a:\n"
    "    case None | True | -1 + 2j | 'a' | b.c if d:\n        pass\n"
    "    case [a, *_, (1 as b) | (2 | 3) as c]:\n        pass\n"
    "    case {1: _, a.b: [*c], **d}:\n        pass\n"
    "    case a.C(b, c=(d as e) as f):\n        pass",
    "[a async for a, b in c if d if e for f in (lambda: g)]",
    "{a: b for a in c}, {a for a in b}, {a: b, **c}, {a, *b}, {}, (), (a,)",
    "f(a for a in b), f((a for a in b), c), f(*a, b=1, **c)",
    "a[:], a[b:], a[:b:c], a[b, c:d], a[b,], a[()], a[*b, :]",
    "lambda: 0, lambda a, /, b=1, *c, d, **e: (a, b)",
    "0x_fF, 0o17, 0b1, 1_000, 0_0, 1.0e-3, .5, 1., 09.5j, ..., (1).real",
    R"py(u'a' R"\x" '\N{DIGIT ONE}\x41', rb'\'' B'\u')py",
    "'''a\n'b'\\\n'''",
    R"py(f'{{{a!r:>{b}.{c}}}}' 'd' rf"\{e}\N{f}" f'\N{DIGIT ONE}')py",
    R"py(f"{f"{a["b"]}"}{a:}{a:=5}{a != b}{(a := 1)}{(lambda: 1)}{ {1}}")py",
};

TEST(PrinterTest, KeepsCanonicalSource) {
  for (const std::string_view source : kCanonical) {
    EXPECT_EQ(Reprint(source), absl::StrCat(source, "\n"));
  }
}

TEST(PrinterTest, ReadsEveryTruncationWithoutCrashing) {
  for (const std::string_view source : kCanonical) {
    for (size_t size = 0; size < source.size(); ++size) {
      const absl::StatusOr<syntax::Tree> tree =
          Parse(source.substr(0, size), "m.py");
      if (tree.ok()) {
        const std::string printed = Print(*tree->root);
        EXPECT_EQ(Reprint(printed), printed);
      } else {
        EXPECT_THAT(tree, FailsWith("m.py:"));
      }
    }
  }
}

TEST(PrinterTest, NormalizesLayout) {
  constexpr Case kCases[] = {
      {"a;b ; # c", "a\nb"},
      {"if a: b; c\nelse:\n if d: e", "if a:\n    b\n    c\nelif d:\n    e"},
      {"from a import (b,\n c,)", "from a import b, c"},
      {"class C(): pass", "class C:\n    pass"},
      {"with (a as b, c,): d", "with a as b, c:\n    d"},
      {"with (a, b): c", "with a, b:\n    c"},
      {"with (a, b) as c: d", "with (a, b) as c:\n    d"},
      {"with (a, *b): c", "with ((a, *b)):\n    c"},
      {"with (a).b, (yield): c", "with a.b, (yield):\n    c"},
      {"match a, *b:\n case (c), (d,), (): e",
       "match (a, *b):\n    case [c, [d], []]:\n        e"},
      {"f(a=1, *b)", "f(*b, a=1)"},
      {"a[*b]", "a[(*b,)]"},
      {"1if a else 0xfor b", "1 if a else 0xf or b"},
      {"f'{a +\n b # c\n}'", "f'{a + b}'"},
  };
  for (const auto& [source, expected] : kCases) {
    EXPECT_EQ(Reprint(source), absl::StrCat(expected, "\n"));
  }
}

TEST(PrinterTest, SpellsOutDebugFields) {
  constexpr Case kCases[] = {
      {"f'{ (a)+b = }'", "f' (a)+b = {a + b!r}'"},
      {"f'{a=!s}{b=:3}'", "f'a={a!s}b={b:3}'"},
      {"f'{[{a}]=}'", "f'[{{a}}]={[{a}]!r}'"},
      {"f'{a['b']=}'", R"(f'a[\x27b\x27]={a['b']!r}')"},
      {"f'''{a['b']=}'''", "f'''a['b']={a['b']!r}'''"},
      {"f'{a # b\n=}'", R"(f'a \x0a={a!r}')"},
      {"rf'{a['b']=}'", R"(rf'{"a['b']="}{a['b']!r}')"},
      {R"(f'\{n=}')", R"(f'\{"n="}{n!r}')"},
      {R"(f'\\{n=}')", R"(f'\\n={n!r}')"},
      {R"(f'\1{2=}')", R"(f'\1{"2="}{2!r}')"},
  };
  for (const auto& [source, expected] : kCases) {
    EXPECT_EQ(Reprint(source), absl::StrCat(expected, "\n"));
  }
}

TEST(PrinterTest, KeepsOnlyTheParenthesesThatPrecedenceNeeds) {
  constexpr Case kCases[] = {
      {"(a - b) - (c - d)", "a - b - (c - d)"},
      {"(a * b) + (c + d) * e", "a * b + (c + d) * e"},
      {"(a ** b) ** (c ** d)", "(a ** b) ** c ** d"},
      {"(-a) ** (-b), -(a ** b), -(a * b)", "(-a) ** -b, -a ** b, -(a * b)"},
      {"a | (b ^ (c & (d << (e + f))))", "a | b ^ c & d << e + f"},
      {"(((a | b) ^ c) & d) << e", "(((a | b) ^ c) & d) << e"},
      {"(a < b) < (c | d) is not e", "(a < b) < c | d is not e"},
      {"not (a in b), (not a) not in b", "not a in b, (not a) not in b"},
      {"(a and b) or (c or d)", "a and b or (c or d)"},
      {"(a or b) and (not c)", "(a or b) and not c"},
      {"(a if b else c) if d else (e if f else g)",
       "(a if b else c) if d else e if f else g"},
      {"(lambda: a) if b else (lambda: c)", "(lambda: a) if b else lambda: c"},
      {"(await a) ** b, await (a.b), (await a).b",
       "await a ** b, await a.b, (await a).b"},
      {"f(*a or b), [*(a | b)]", "f(*(a or b)), [*a | b]"},
      {"a = (yield)\nreturn (yield)", "a = yield\nreturn (yield)"},
      {"(a := b)\nf(a := b)", "(a := b)\nf((a := b))"},
  };
  for (const auto& [source, expected] : kCases) {
    EXPECT_EQ(Reprint(source), absl::StrCat(expected, "\n"));
  }
}

// Puts `replacement` for every `x`, and empties every nested block.
void Substitute(syntax::Node& node, syntax::Expr* replacement) {
  syntax::RewriteChildren(
      node,
      [&](syntax::Expr& expr) {
        const auto* name = expr.As<syntax::Name>();
        if (name != nullptr && name->id == "x") return replacement;
        Substitute(expr, replacement);
        return &expr;
      },
      [](syntax::Block& block) { block.clear(); });
}

TEST(PrinterTest, PrintsRewrittenTrees) {
  constexpr Case kCases[] = {
      {"x ** x", "(-1) ** -1"},
      {"f'{x.real=}'", "f'x.real={(-1).real!r}'"},
      {"while x: a\nelse: b", "while -1:\n    pass"},
      {"try: a\nfinally: b", "try:\n    pass\nfinally:\n    pass"},
  };
  for (const auto& [source, expected] : kCases) {
    ASSERT_OK_AND_ASSIGN(syntax::Tree tree, Parse(source, "m.py"));
    Substitute(*tree.root->body[0], tree.arena.New<syntax::Constant>(
                                        {}, syntax::ConstantKind::kInt, "-1"));
    EXPECT_EQ(Print(*tree.root), absl::StrCat(expected, "\n"));
  }
}

TEST(PrinterTest, PrintsNodesThatSourceCannotSpell) {
  syntax::Arena arena;
  EXPECT_EQ(Print(*arena.New<syntax::Set>({})), "{*()}");
  EXPECT_EQ(Print(*arena.New<syntax::Name>({}, "if")), "\uFF49f");
}

}  // namespace
}  // namespace wick::parser
