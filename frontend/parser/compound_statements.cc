#include <utility>
#include <vector>

#include "frontend/parser/grammar.h"

namespace wick::parser {

using namespace syntax;  // The rules name nearly every kind of node.
using enum TokenKind;

Module* Grammar::ParseModule() {
  const Token& first = next();
  Block body;
  while (!At(kEnd)) ParseStatement(body);
  return New<Module>(first, std::move(body));
}

void Grammar::ParseStatement(Block& block) {
  if (At(kIndent)) {
    Fail(next().range, "unexpected indent");
  } else if (Stmt* compound = ParseCompoundStatement()) {
    block.push_back(compound);
  } else {
    ParseSimpleStatements(block);
  }
}

Stmt* Grammar::ParseCompoundStatement() {
  if (At(kIf)) return ParseIf();
  if (At(kWhile)) return ParseWhile();
  if (At(kFor) || At(kAsync, kFor)) return ParseFor();
  if (At(kWith) || At(kAsync, kWith)) return ParseWith();
  if (At(kTry)) return ParseTry();
  if (At(kDef) || At(kAsync) || At(kClass) || At(kAt)) return ParseDefinition();
  // No simple statement ends in a colon, so `match` is then no variable.
  if (AtSoftKeyword("match") && LineEndsWithColon()) return ParseMatch();
  return nullptr;
}

Block Grammar::ParseBlock() {
  Expect(kColon);
  Block block;
  if (!Accept(kNewline)) {
    ParseSimpleStatements(block);
    return block;
  }
  Expect(kIndent);
  while (!Accept(kDedent) && !At(kEnd)) ParseStatement(block);
  return block;
}

Block Grammar::ParseElse() { return Accept(kElse) ? ParseBlock() : Block(); }

// A loop, since a ladder of `elif` may be of any length.
Stmt* Grammar::ParseIf() {
  std::vector<std::pair<const Token*, If*>> ladder;
  do {
    const Token& first = Take();
    Expr* test = ParseNamedExpression();
    auto* rung = New<If>(first, test, ParseBlock());
    if (!ladder.empty()) ladder.back().second->orelse = {rung};
    ladder.emplace_back(&first, rung);
  } while (At(kElif));
  ladder.back().second->orelse = ParseElse();
  for (const auto& [first, rung] : ladder) Finish(*first, rung);
  return ladder.front().second;
}

Stmt* Grammar::ParseWhile() {
  const Token& first = Take();
  Expr* test = ParseNamedExpression();
  Block body = ParseBlock();
  return New<While>(first, test, std::move(body), ParseElse());
}

Stmt* Grammar::ParseFor() {
  const Token& first = next();
  ForFields* loop = Accept(kAsync)
                        ? static_cast<ForFields*>(New<AsyncFor>(first))
                        : New<For>(first);
  Expect(kFor);
  loop->target = ParseTargets();
  Expect(kIn);
  loop->iter = ParseExpressions();
  loop->body = ParseBlock();
  loop->orelse = ParseElse();
  return Finish(first, loop);
}

Stmt* Grammar::ParseWith() {
  const Token& first = next();
  WithFields* with = Accept(kAsync)
                         ? static_cast<WithFields*>(New<AsyncWith>(first))
                         : New<With>(first);
  Expect(kWith);
  with->items = ParseParenthesizedWithItems();
  if (with->items.empty()) {
    do {
      with->items.push_back(ParseWithItem());
    } while (Accept(kComma));
  }
  with->body = ParseBlock();
  return Finish(first, with);
}

// Takes and returns nothing if the parenthesis belongs to an expression. This
// is the only rule that backtracks, and it cannot occur inside itself.
std::vector<WithItem*> Grammar::ParseParenthesizedWithItems() {
  const Token& first = next();
  std::vector<WithItem*> items;
  if (!Accept(kLeftParen)) return items;
  bool has_target = false;
  ParseItemsUntil(kRightParen, [&] {
    items.push_back(ParseWithItem());
    has_target |= items.back()->optional_vars != nullptr;
  });
  if (has_target || (At(kColon) && !items.empty())) return items;
  Rewind(first);
  return {};
}

WithItem* Grammar::ParseWithItem() {
  const Token& first = next();
  Expr* context = ParseExpression();
  Expr* target =
      Accept(kAs) ? MakeTarget(ParseTarget(), Context::kStore) : nullptr;
  return New<WithItem>(first, context, target);
}

Stmt* Grammar::ParseTry() {
  const Token& first = Take();
  Block body = ParseBlock();
  const bool star = At(kExcept, kStar);
  TryFields* node =
      star ? static_cast<TryFields*>(New<TryStar>(first)) : New<Try>(first);
  node->body = std::move(body);
  if (!At(kExcept) && !At(kFinally)) FailExpecting("'except' or 'finally'");
  while (At(kExcept)) node->handlers.push_back(ParseExceptHandler(star));
  node->orelse = ParseElse();
  if (Accept(kFinally)) node->finalbody = ParseBlock();
  return Finish(first, node);
}

ExceptHandler* Grammar::ParseExceptHandler(bool star) {
  const Token& first = Take();
  if (Accept(kStar) != star) {
    Fail(first.range, "one 'try' cannot have both 'except' and 'except*'");
  }
  auto* handler = New<ExceptHandler>(first);
  if (star || !At(kColon)) {
    handler->type = ParseExpression();
    if (Accept(kAs)) handler->name = ExpectName();
  }
  handler->body = ParseBlock();
  return Finish(first, handler);
}

Stmt* Grammar::ParseMatch() {
  const Token& first = Take();
  auto* match =
      New<Match>(first, ParseBareTuple(&Grammar::ParseStarNamedExpression));
  if (match->subject->Is<Starred>()) FailExpecting(kComma);
  Expect(kColon);
  Expect(kNewline);
  Expect(kIndent);
  while (!Accept(kDedent) && !At(kEnd)) match->cases.push_back(ParseCase());
  return Finish(first, match);
}

MatchCase* Grammar::ParseCase() {
  if (!AtSoftKeyword("case")) FailExpecting("'case'");
  const Token& first = Take();
  Pattern* pattern = ParseCasePattern();
  Expr* guard = Accept(kIf) ? ParseNamedExpression() : nullptr;
  return New<MatchCase>(first, pattern, guard, ParseBlock());
}

}  // namespace wick::parser
