#include "passes/source/outlining.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "ir/syntax/jumps.h"
#include "ir/syntax/liveness.h"
#include "passes/source/builder.h"
#include "passes/source/functions.h"
#include "passes/source/inlining.h"
#include "passes/source/jump_lowering.h"
#include "passes/source/thunks.h"

namespace wick::source {

using namespace syntax;

namespace {

// CPython takes 100 levels, and the function itself is indented too. Only an
// `elif` gains a level by outlining.
constexpr int kMaxIndentation = 80;

int IndentationWithin(Stmt& statement) {
  int most = 0;
  ForEachBlock(statement, [&](const Block& block) {
    const auto* branch = statement.As<If>();
    const bool is_elif = branch != nullptr && &block == &branch->orelse &&
                         block.size() == 1 && block[0]->Is<If>();
    for (Stmt* inner : block) {
      most = std::max(most, IndentationWithin(*inner) + (is_elif ? 0 : 1));
    }
  });
  return most;
}

// The test of a loop's trailing `break`, if it can be its `stop`.
Expr* StopOf(const For& loop) {
  Expr* test = TrailingBreakTest(loop.body);
  return test != nullptr && CanBeThunk(*test) ? test : nullptr;
}

bool CanOutline(const Stmt& statement) {
  Jumps jumps;
  if (const auto* counted = statement.As<For>()) {
    if (!counted->orelse.empty()) return false;
    jumps = JumpsOf(Block(counted->body.begin(),
                          counted->body.end() - (StopOf(*counted) ? 1 : 0)));
    jumps.suspends |= JumpsOf(*counted->target).suspends;
  } else if (const auto* loop = statement.As<While>()) {
    if (!loop->orelse.empty()) return false;
    jumps = JumpsOf(loop->body);
    jumps.suspends |= JumpsOf(*loop->test).suspends;
  } else {
    jumps = JumpsOf(statement);
  }
  return !jumps.leaves() && !jumps.suspends;
}

NameSet WrittenBy(const auto& code) {
  NameUses uses = NamesOf(code);
  AddAll(uses.assigned, uses.deleted);
  return std::move(uses.assigned);
}

// Works on one function in which nothing is outlined.
class Outliner {
 public:
  Outliner(Builder& builder, FunctionFields& function,
           absl::FunctionRef<bool(const Stmt&)> is_wanted,
           const RunAtOnce& at_once)
      : builder_(builder),
        function_(function),
        is_wanted_(is_wanted),
        scope_(ScopeOf(function, at_once)),
        liveness_(function, at_once) {}

  void Run() {
    Outline(function_.body, 1);
    NameSet unbound = scope_.locals;
    RemoveAll(unbound, ScopeOf(function_).locals);
    Block annotations;
    annotations.reserve(unbound.size());
    const SourceRange range = function_.body[0]->range;
    for (const std::string& name : unbound) {
      annotations.push_back(builder_.New<AnnAssign>(
          range, builder_.New<Name>(range, name, Context::kStore),
          builder_.Load(range, "object")));
    }
    function_.body.insert(AfterPreamble(function_.body), annotations.begin(),
                          annotations.end());
  }

 private:
  void Outline(Block& block, int depth) {
    Block out;
    for (Stmt* statement : block) {
      const bool is_chosen =
          depth < kMaxIndentation && is_wanted_(*statement) &&
          CanOutline(*statement) &&
          depth + IndentationWithin(*statement) < kMaxIndentation;
      // Before the statements inside it are out of sight.
      const std::vector<Keyword*> variables =
          is_chosen ? Variables(*statement) : std::vector<Keyword*>();
      ForEachBlock(*statement,
                   [&](Block& inner) { Outline(inner, depth + 1); });
      if (!is_chosen) {
        out.push_back(statement);
        continue;
      }
      Call* call = CallFor(*statement, out);
      call->keywords.insert(call->keywords.end(), variables.begin(),
                            variables.end());
      out.push_back(builder_.New<ExprStmt>(statement->range, call));
    }
    block = std::move(out);
  }

  // Appends the defs that the call needs to `out`.
  Call* CallFor(Stmt& statement, Block& out) {
    const SourceRange range = statement.range;
    if (auto* branch = statement.As<If>()) {
      std::vector<Expr*> parts = {Test(branch->test, out),
                                  Part(range, "then", {}, branch->body, out)};
      if (!branch->orelse.empty()) {
        parts.push_back(Part(range, "else", {}, branch->orelse, out));
      }
      return builder_.CallOperator(range, "if_", std::move(parts));
    }
    if (auto* loop = statement.As<While>()) {
      return builder_.CallOperator(
          range, "while_",
          {Test(loop->test, out), Part(range, "turn", {}, loop->body, out)});
    }
    For& loop = *statement.As<For>();
    Expr* stop = StopOf(loop);
    if (stop != nullptr) loop.body.pop_back();
    const std::string item = builder_.FreshName("item");
    const SourceRange place = loop.target->range;
    loop.body.insert(loop.body.begin(),
                     builder_.New<Assign>(place, std::vector{loop.target},
                                          builder_.Load(place, item)));
    Call* call = builder_.CallOperator(
        range, "for_",
        {loop.iter, Part(range, "turn", {item}, loop.body, out)});
    if (stop != nullptr) {
      call->keywords = {
          builder_.New<Keyword>(range, "stop", builder_.Thunk(stop))};
    }
    return call;
  }

  Expr* Test(Expr* test, Block& out) {
    if (CanBeThunk(*test)) return builder_.Thunk(test);
    return Part(test->range, "test", {},
                {builder_.New<Return>(test->range, test)}, out);
  }

  Expr* Part(const SourceRange& range, std::string_view stem,
             const std::vector<std::string>& parameters, Block body,
             Block& out) {
    DropAnnotations(body);
    const NameSet written = WrittenBy(body);
    NameSet shared = Intersection(written, scope_.locals);
    AddAll(shared, Intersection(written, scope_.nonlocals));
    Declare<Nonlocal>(range, shared, body);
    Declare<Global>(range, Intersection(written, scope_.globals), body);
    const std::string name = builder_.FreshName(stem);
    out.push_back(builder_.Def(range, name, parameters, std::move(body)));
    return builder_.Load(range, name);
  }

  template <typename Declaration>
  void Declare(const SourceRange& range, const NameSet& names, Block& body) {
    if (names.empty()) return;
    body.insert(body.begin(),
                builder_.New<Declaration>(
                    range, std::vector(names.begin(), names.end())));
  }

  // A nonlocal name cannot have one, and a function never evaluates them.
  void DropAnnotations(Block& body) {
    RewriteStatements(body, [this](Stmt& statement, Block& out) {
      const auto* annotated = statement.As<AnnAssign>();
      const auto* name = annotated ? annotated->target->As<Name>() : nullptr;
      if (name == nullptr) return false;
      out.push_back(
          annotated->value == nullptr
              ? builder_.New<Pass>(statement.range)
              : builder_.Assign(statement.range, name->id, annotated->value));
      return true;
    });
  }

  NameSet LiveAround(const Stmt& statement) const {
    NameSet live = liveness_.After(statement);
    if (statement.Is<If>()) return live;
    AddAll(live, liveness_.BetweenTurns(statement));
    // What passes between a turn and the test is carried by the loop too.
    if (const auto* loop = statement.As<While>()) {
      if (!loop->body.empty()) AddAll(live, liveness_.Before(*loop->body[0]));
    } else if (const For& counted = *statement.As<For>(); StopOf(counted)) {
      AddAll(live, liveness_.Before(*counted.body.back()));
    }
    return live;
  }

  std::vector<Keyword*> Variables(const Stmt& statement) {
    NameSet dead = Intersection(WrittenBy(statement), scope_.locals);
    AddAll(dead, scope_.written_by_closures);  // It may call one.
    NameSet live = Intersection(dead, LiveAround(statement));
    RemoveAll(dead, live);
    const SourceRange range = statement.range;
    std::vector<Keyword*> keywords;
    for (const auto& [keyword, names] :
         {std::pair("live", &live), std::pair("dead", &dead)}) {
      if (names->empty()) continue;
      auto* tuple = builder_.New<Tuple>(range);
      for (const std::string& name : *names) {
        tuple->elts.push_back(builder_.Load(range, name));
      }
      keywords.push_back(
          builder_.New<Keyword>(range, keyword, builder_.Thunk(tuple)));
    }
    return keywords;
  }

  Builder& builder_;
  FunctionFields& function_;
  absl::FunctionRef<bool(const Stmt&)> is_wanted_;
  const Scope scope_;
  const Liveness liveness_;
};

bool HasWork(const Block& block, const Thunks& thunks, int depth,
             absl::FunctionRef<bool(const Stmt&)> is_wanted) {
  if (depth >= kMaxIndentation) return false;
  return std::ranges::any_of(block, [&](Stmt* statement) {
    if (const auto* def = statement->As<FunctionDef>()) {
      return thunks.statements.contains(def->name) &&
             HasWork(def->body, thunks, depth + 1, is_wanted);
    }
    bool found = is_wanted(*statement) && CanOutline(*statement) &&
                 depth + IndentationWithin(*statement) < kMaxIndentation;
    ForEachBlock(*statement, [&](const Block& inner) {
      found = found || HasWork(inner, thunks, depth + 1, is_wanted);
    });
    return found;
  });
}

}  // namespace

bool OutlineStatements(Tree& tree,
                       absl::FunctionRef<bool(const Stmt&)> is_wanted) {
  Builder builder(tree);
  const Thunks thunks(builder, *tree.root);
  bool changed = false;
  for (FunctionFields* function : RewritableFunctions(*tree.root)) {
    if (thunks.statements.contains(function->name) ||
        !HasWork(function->body, thunks, 1, is_wanted)) {
      continue;
    }
    // Liveness needs to see the function whole, so what earlier passes have
    // outlined is put back, and outlined again with the rest.
    const auto inlined = InlineStatements(builder, function->body);
    const auto is_due = [&](const Stmt& statement) {
      return inlined.contains(&statement) || is_wanted(statement);
    };
    HoistDeclarations(builder, *function);
    Outliner(builder, *function, is_due, thunks.at_once).Run();
    changed = true;
  }
  if (changed) SpellOutSuper(builder);
  return changed;
}

}  // namespace wick::source
