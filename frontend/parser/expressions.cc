#include <optional>
#include <utility>

#include "frontend/parser/grammar.h"

namespace wick::parser {

using namespace syntax;  // The rules name nearly every kind of node.
using enum TokenKind;

namespace {

std::optional<UnaryOperator> AsUnaryOperator(TokenKind kind) {
  if (kind == kNot) return UnaryOperator::kNot;
  if (kind == kMinus) return UnaryOperator::kUSub;
  if (kind == kPlus) return UnaryOperator::kUAdd;
  if (kind == kTilde) return UnaryOperator::kInvert;
  return std::nullopt;
}

bool StartsCompareOperator(TokenKind kind) {
  return (kind >= kEqual && kind <= kGreaterEqual) || kind == kIn ||
         kind == kIs || kind == kNot;
}

}  // namespace

bool Grammar::AtExpression() const {
  const TokenKind kind = next().kind;
  return (kind >= kName && kind <= kFStringStart) || kind == kNone ||
         kind == kTrue || kind == kFalse || kind == kEllipsis ||
         kind == kLeftParen || kind == kLeftBracket || kind == kLeftBrace ||
         kind == kLambda || kind == kAwait || kind == kStar ||
         AsUnaryOperator(kind).has_value();
}

Expr* Grammar::ParseYieldOrExpressions() {
  const Token& first = next();
  if (!Accept(kYield)) return ParseExpressions();
  if (Accept(kFrom)) return New<YieldFrom>(first, ParseExpression());
  return New<Yield>(first, AtExpression() ? ParseExpressions() : nullptr);
}

Expr* Grammar::ParseExpressions() {
  return ParseBareTuple(&Grammar::ParseStarExpression);
}

// Returns the element itself if no comma follows it.
Expr* Grammar::ParseBareTuple(Rule element) {
  const Token& first = next();
  Expr* only = (this->*element)();
  if (!At(kComma)) return only;
  Exprs elements = {only};
  while (Accept(kComma) && AtExpression()) {
    elements.push_back((this->*element)());
  }
  return New<Tuple>(first, std::move(elements));
}

Expr* Grammar::ParseStarExpression() {
  return At(kStar) ? ParseStarred(&Grammar::ParseBitOr) : ParseExpression();
}

Expr* Grammar::ParseStarNamedExpression() {
  return At(kStar) ? ParseStarred(&Grammar::ParseBitOr)
                   : ParseNamedExpression();
}

Expr* Grammar::ParseStarred(Rule operand) {
  const Token& first = Take();
  return New<Starred>(first, (this->*operand)());
}

Expr* Grammar::ParseNamedExpression() {
  if (!At(kName, kWalrus)) return ParseExpression();
  const Token& first = next();
  Expr* target = ParseName(Context::kStore);
  Take();
  return New<NamedExpr>(first, target, ParseExpression());
}

Expr* Grammar::ParseExpression() {
  if (At(kLambda)) return ParseLambda();
  const Token& first = next();
  Expr* body = ParseOperation(Precedence::kOr);
  if (!Accept(kIf)) return body;
  const Nesting nesting(*this);
  Expr* test = ParseOperation(Precedence::kOr);
  Expect(kElse);
  return New<IfExp>(first, test, body, ParseExpression());
}

Expr* Grammar::ParseBitOr() { return ParseOperation(Precedence::kBitOr); }

// Precedence climbing: takes the operators that bind at least as tightly as
// `loosest`, which is from kOr to kUnary.
Expr* Grammar::ParseOperation(Precedence loosest) {
  const Nesting nesting(*this);
  const Token& first = next();
  Expr* left = ParseOperand(loosest);
  for (std::optional<BinaryOperator> op = AsBinaryOperator(next().kind);
       op && PrecedenceOf(*op) >= loosest; op = AsBinaryOperator(next().kind)) {
    Take();
    left = New<BinOp>(first, left, *op,
                      ParseOperation(RightOperandPrecedence(*op)));
  }
  if (loosest <= Precedence::kCompare && StartsCompareOperator(next().kind)) {
    left = ParseComparison(first, left);
  }
  if (loosest <= Precedence::kAnd && At(kAnd)) {
    left = ParseBoolOp(first, left, BoolOperator::kAnd);
  }
  if (loosest <= Precedence::kOr && At(kOr)) {
    left = ParseBoolOp(first, left, BoolOperator::kOr);
  }
  return left;
}

Expr* Grammar::ParseOperand(Precedence loosest) {
  const Token& first = next();
  const std::optional<UnaryOperator> op = AsUnaryOperator(first.kind);
  if (op && PrecedenceOf(*op) >= loosest) {
    Take();
    return New<UnaryOp>(first, *op, ParseOperation(PrecedenceOf(*op)));
  }
  if (Accept(kAwait)) return New<Await>(first, ParsePrimary());
  return ParsePrimary();
}

Expr* Grammar::ParseBoolOp(const Token& first, Expr* left, BoolOperator op) {
  const TokenKind keyword = next().kind;
  Exprs values = {left};
  while (Accept(keyword)) {
    values.push_back(ParseOperation(OperandPrecedence(op)));
  }
  return New<BoolOp>(first, op, std::move(values));
}

Expr* Grammar::ParseComparison(const Token& first, Expr* left) {
  auto* compare = New<Compare>(first, left);
  while (const std::optional<CompareOperator> op = AcceptCompareOperator()) {
    compare->ops.push_back(*op);
    compare->comparators.push_back(ParseBitOr());
  }
  return Finish(first, compare);
}

std::optional<CompareOperator> Grammar::AcceptCompareOperator() {
  if (Accept(kEqual)) return CompareOperator::kEq;
  if (Accept(kNotEqual)) return CompareOperator::kNotEq;
  if (Accept(kLess)) return CompareOperator::kLt;
  if (Accept(kLessEqual)) return CompareOperator::kLtE;
  if (Accept(kGreater)) return CompareOperator::kGt;
  if (Accept(kGreaterEqual)) return CompareOperator::kGtE;
  if (Accept(kIn)) return CompareOperator::kIn;
  if (Accept(kIs)) {
    return Accept(kNot) ? CompareOperator::kIsNot : CompareOperator::kIs;
  }
  if (!Accept(kNot)) return std::nullopt;
  Expect(kIn);
  return CompareOperator::kNotIn;
}

Expr* Grammar::ParseTargets() {
  return MakeTarget(ParseBareTuple(&Grammar::ParseTarget), Context::kStore);
}

// Stops before comparisons, so it leaves the `in` of a loop.
Expr* Grammar::ParseTarget() {
  return At(kStar) ? ParseStarred(&Grammar::ParseBitOr) : ParseBitOr();
}

// Gives `context` to what was read as an expression, or fails.
Expr* Grammar::MakeTarget(Expr* expr, Context context) {
  if (auto* name = expr->As<Name>()) {
    name->ctx = context;
  } else if (auto* attribute = expr->As<Attribute>()) {
    attribute->ctx = context;
  } else if (auto* subscript = expr->As<Subscript>()) {
    subscript->ctx = context;
  } else if (auto* tuple = expr->As<Tuple>()) {
    tuple->ctx = context;
    for (Expr* element : tuple->elts) MakeTarget(element, context);
  } else if (auto* list = expr->As<List>()) {
    list->ctx = context;
    for (Expr* element : list->elts) MakeTarget(element, context);
  } else if (context == Context::kDel) {
    Fail(expr->range, "cannot delete this expression");
  } else if (auto* starred = expr->As<Starred>()) {
    starred->ctx = context;
    MakeTarget(starred->value, context);
  } else {
    Fail(expr->range, "cannot assign to this expression");
  }
  return expr;
}

void Grammar::MakeSingleTarget(Expr* expr) {
  if (expr->Is<Tuple>() || expr->Is<List>() || expr->Is<Starred>()) {
    Fail(expr->range, "only a single target can be annotated or augmented");
  }
  MakeTarget(expr, Context::kStore);
}

}  // namespace wick::parser
