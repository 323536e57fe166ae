#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "frontend/parser/parser.h"
#include "ir/support/testing.h"
#include "ir/syntax/definite_assignment.h"
#include "ir/syntax/jumps.h"
#include "ir/syntax/liveness.h"
#include "ir/syntax/scopes.h"
#include "ir/syntax/walk.h"

namespace wick::syntax {
namespace {

std::string Join(const auto& names) { return absl::StrJoin(names, " "); }

// `def f(p, q):` with the given body, in which `...` marks a point.
class Function {
 public:
  explicit Function(std::string_view body)
      : tree_(parser::Parse(absl::StrCat("def f(p, q):", body), "f").value()) {
    FindMark(def());
  }

  const FunctionDef& def() const {
    return *tree_.root->body[0]->As<FunctionDef>();
  }
  const Stmt& mark() const { return *mark_; }

 private:
  void FindMark(const Node& node) {
    const auto* statement = node.As<ExprStmt>();
    if (statement != nullptr && statement->value->Is<Constant>()) {
      mark_ = statement;
    }
    ForEachChild(node, [this](const Node& child) { FindMark(child); });
  }

  Tree tree_;
  const Stmt* mark_ = nullptr;
};

std::string Live(std::string_view body) {
  const Function f(body);
  return Join(Liveness(f.def()).After(f.mark()));
}

std::string Bound(std::string_view body) {
  const Function f(body);
  return Join(DefiniteAssignment(f.def()).Before(f.mark()));
}

TEST(ScopesTest, SortsTheNamesOfAFunction) {
  const Function f(R"(
    global g
    nonlocal n
    import a.b, c.d as e
    g = n = [i for i in p if (w := i)]
    bare: int
    def inner(x=q):
      nonlocal w
      w = x + e + outer
    class C:
      a = 1
      def method(self): return a
    try: pass
    except E as error: pass
    match p:
      case {1: [*star], **rest} as whole: pass)");
  const Scope scope = ScopeOf(f.def());
  EXPECT_EQ(Join(scope.parameters), "p q");
  EXPECT_EQ(Join(scope.locals), "C a bare e error inner p q rest star w whole");
  EXPECT_EQ(Join(scope.globals), "g");
  EXPECT_EQ(Join(scope.nonlocals), "n");
  EXPECT_EQ(Join(scope.free), "E int n outer");
  EXPECT_EQ(Join(scope.captured), "a e w");
  EXPECT_EQ(Join(scope.written_by_closures), "w");
}

TEST(ScopesTest, TellsReadsNowFromReadsLater) {
  const Function f(
      " x += [a for _ in b], (c for _ in d), lambda y=e: y + g, "
      "(lambda: h)(), (s := 1) or (t := 2)");
  const NameUses uses = NamesOf(f.def().body);
  EXPECT_EQ(Join(uses.read), "a b d e h x");
  EXPECT_EQ(Join(uses.captured), "c g");
  EXPECT_EQ(Join(uses.assigned), "s t x");
  EXPECT_EQ(Join(uses.surely_assigned), "s x");
}

TEST(JumpsTest, CountsOnlyThoseThatLeave) {
  const Jumps jumps = JumpsOf(Function(R"(
    for x in p:
      break
      def g(): return (yield)
    else:
      continue)")
                                  .def()
                                  .body);
  EXPECT_TRUE(jumps.continues);
  EXPECT_FALSE(jumps.breaks || jumps.returns || jumps.suspends);
  EXPECT_TRUE(JumpsOf(Function(" [x async for x in p]").def().body).suspends);
}

TEST(JumpsTest, KnowsWhatFallsThrough) {
  const auto falls = [](std::string_view body) {
    return CanFallThrough(Function(body).def().body);
  };
  EXPECT_FALSE(falls("\n if p: return\n else: raise q"));
  EXPECT_FALSE(falls("\n while True: pass"));
  EXPECT_FALSE(falls("\n try: return\n finally: pass"));
  EXPECT_TRUE(falls("\n while True: break"));
  EXPECT_TRUE(falls("\n with p: return q()"));
  EXPECT_TRUE(falls("\n try: return p()\n except E: pass"));
}

TEST(LivenessTest, EndsAtAnAssignment) {
  EXPECT_EQ(Live("\n ...\n p = q\n return p"), "q");
  EXPECT_EQ(Live("\n ...\n p += 1\n del q"), "p q");
  EXPECT_EQ(Live("\n ...\n if (p := 1): return p"), "");
  EXPECT_EQ(Live("\n ...\n if g or (p := 1): return p"), "p");
}

TEST(LivenessTest, FollowsLoops) {
  EXPECT_EQ(Live("\n for i in q:\n  t = p + i\n  p = t\n  ..."), "p");
  EXPECT_EQ(Live("\n while p:\n  ...\n  break\n else: g(p)\n return q"), "q");
  EXPECT_EQ(Live("\n while p:\n  ...\n  continue\n  g(q)"), "p");
  EXPECT_EQ(Live("\n ...\n for p in g: pass\n return p"), "p");
  EXPECT_EQ(Live("\n ...\n while True:\n  p = 1\n  break\n return p"), "");
}

TEST(LivenessTest, FollowsExceptions) {
  EXPECT_EQ(Live("\n try:\n  ...\n  p = g()\n except E as q: g(p, q)"), "p");
  EXPECT_EQ(Live("\n try:\n  ...\n  return\n finally: g(q)"), "q");
  EXPECT_EQ(Live("\n ...\n try: p = g()\n finally: g()\n return p"), "");
  EXPECT_EQ(Live("\n ...\n with g() as q: p = g()\n return p, q"), "p");
}

TEST(LivenessTest, FollowsMatchesAndClosures) {
  EXPECT_EQ(Live("\n ...\n match g:\n  case [p]: g(p)\n  case q: pass\n g(q)"),
            "q");
  EXPECT_EQ(Live("\n ...\n match g:\n  case p: pass\n g(p)"), "");
  EXPECT_EQ(Live("\n g(lambda: p, [q for _ in g])\n ..."), "p");
}

TEST(DefiniteAssignmentTest, NeedsEveryPath) {
  EXPECT_EQ(Bound("\n if p: a = b = 1\n else: a = 2\n del q\n ..."), "a p");
  EXPECT_EQ(Bound("\n if p: a = 1\n else: return\n ..."), "a p q");
  EXPECT_EQ(Bound("\n for a in p:\n  ...\n  del q"), "a p");
  EXPECT_EQ(Bound("\n for a in p: b = 1\n ..."), "p q");
  EXPECT_EQ(Bound("\n while True:\n  a = 1\n  if p: break\n  b = 1\n ..."),
            "a p q");
  EXPECT_EQ(Bound("\n match p:\n  case [a, b]: pass\n  case a: pass\n ..."),
            "a p q");
}

TEST(DefiniteAssignmentTest, MindsExceptionsAndClosures) {
  EXPECT_EQ(Bound("\n try: a = b = g()\n except E as q: a = 1\n ..."), "a p");
  EXPECT_EQ(Bound("\n try: a = g()\n finally: ..."), "p q");
  EXPECT_EQ(Bound("\n try: a = g()\n finally: b = 1\n ..."), "a b p q");
  EXPECT_EQ(Bound("\n with p as a: b = g()\n ..."), "a p q");
  EXPECT_EQ(Bound("\n def g():\n  nonlocal p\n  del p\n ..."), "g q");
}

}  // namespace
}  // namespace wick::syntax
