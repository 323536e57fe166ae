#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "frontend/parser/grammar.h"

namespace wick::parser {

using namespace syntax;  // The rules name nearly every kind of node.
using enum TokenKind;

void Grammar::ParseSimpleStatements(Block& block) {
  do {
    block.push_back(ParseSimpleStatement());
  } while (Accept(kSemicolon) && !At(kNewline));
  Expect(kNewline);
}

Stmt* Grammar::ParseSimpleStatement() {
  const Token& first = next();
  if (Accept(kPass)) return New<Pass>(first);
  if (Accept(kBreak)) return New<Break>(first);
  if (Accept(kContinue)) return New<Continue>(first);
  if (Accept(kGlobal)) return New<Global>(first, ParseNames());
  if (Accept(kNonlocal)) return New<Nonlocal>(first, ParseNames());
  if (Accept(kReturn)) {
    return New<Return>(first, AtExpression() ? ParseExpressions() : nullptr);
  }
  if (At(kDel)) return ParseDelete();
  if (At(kRaise)) return ParseRaise();
  if (At(kAssert)) return ParseAssert();
  if (At(kImport)) return ParseImport();
  if (At(kFrom)) return ParseImportFrom();
  if (At(kName, kName) && AtSoftKeyword("type")) return ParseTypeAlias();
  return ParseAssignmentOrExpression();
}

Stmt* Grammar::ParseAssignmentOrExpression() {
  const Token& first = next();
  Expr* expr = ParseYieldOrExpressions();
  if (Accept(kColon)) {
    MakeSingleTarget(expr);
    Expr* annotation = ParseExpression();
    Expr* value = Accept(kAssign) ? ParseYieldOrExpressions() : nullptr;
    return New<AnnAssign>(first, expr, annotation, value,
                          expr->Is<Name>() && first.kind == kName);
  }
  if (At(kAugmentedAssign)) {
    const BinaryOperator op =
        *AsBinaryOperator(*LeadingPunctuation(Take().text));
    MakeSingleTarget(expr);
    return New<AugAssign>(first, expr, op, ParseYieldOrExpressions());
  }
  Exprs targets;
  while (Accept(kAssign)) {
    targets.push_back(MakeTarget(expr, Context::kStore));
    expr = ParseYieldOrExpressions();
  }
  if (targets.empty()) return New<ExprStmt>(first, expr);
  return New<Assign>(first, std::move(targets), expr);
}

Stmt* Grammar::ParseDelete() {
  const Token& first = Take();
  Exprs targets;
  do {
    targets.push_back(MakeTarget(ParseTarget(), Context::kDel));
  } while (Accept(kComma) && AtExpression());
  return New<Delete>(first, std::move(targets));
}

Stmt* Grammar::ParseRaise() {
  const Token& first = Take();
  if (!AtExpression()) return New<Raise>(first);
  Expr* exception = ParseExpression();
  return New<Raise>(first, exception,
                    Accept(kFrom) ? ParseExpression() : nullptr);
}

Stmt* Grammar::ParseAssert() {
  const Token& first = Take();
  Expr* test = ParseExpression();
  return New<Assert>(first, test, Accept(kComma) ? ParseExpression() : nullptr);
}

Stmt* Grammar::ParseImport() {
  const Token& first = Take();
  std::vector<Alias*> names;
  do {
    names.push_back(ParseAlias(/*dotted=*/true));
  } while (Accept(kComma));
  return New<Import>(first, std::move(names));
}

Stmt* Grammar::ParseImportFrom() {
  const Token& first = Take();
  auto* node = New<ImportFrom>(first);
  while (At(kDot) || At(kEllipsis)) node->level += Take().text.size();
  if (node->level == 0 || !At(kImport)) node->module = ParseDottedName();
  Expect(kImport);
  if (At(kStar)) {
    node->names = {New<Alias>(Take(), "*")};
    return Finish(first, node);
  }
  const bool parenthesized = Accept(kLeftParen);
  do {
    node->names.push_back(ParseAlias(/*dotted=*/false));
  } while (Accept(kComma) && !At(kRightParen));
  if (parenthesized) Expect(kRightParen);
  return Finish(first, node);
}

Alias* Grammar::ParseAlias(bool dotted) {
  const Token& first = next();
  std::string name = dotted ? ParseDottedName() : ExpectName();
  return New<Alias>(first, std::move(name), Accept(kAs) ? ExpectName() : "");
}

std::string Grammar::ParseDottedName() {
  std::string name = ExpectName();
  while (Accept(kDot)) absl::StrAppend(&name, ".", ExpectName());
  return name;
}

std::vector<std::string> Grammar::ParseNames() {
  std::vector<std::string> names;
  do {
    names.push_back(ExpectName());
  } while (Accept(kComma));
  return names;
}

}  // namespace wick::parser
