#include <string>
#include <utility>
#include <vector>

#include "frontend/parser/grammar.h"

namespace wick::parser {

using namespace syntax;  // The rules name nearly every kind of node.
using enum TokenKind;

Stmt* Grammar::ParseDefinition() {
  Exprs decorators;
  while (Accept(kAt)) {
    decorators.push_back(ParseNamedExpression());
    Expect(kNewline);
  }
  return At(kClass) ? ParseClass(std::move(decorators))
                    : ParseFunction(std::move(decorators));
}

Stmt* Grammar::ParseFunction(Exprs decorators) {
  const Token& first = next();
  FunctionFields* function =
      Accept(kAsync)
          ? static_cast<FunctionFields*>(New<AsyncFunctionDef>(first))
          : New<FunctionDef>(first);
  function->decorator_list = std::move(decorators);
  Expect(kDef);
  function->name = ExpectName();
  function->type_params = ParseTypeParams();
  Expect(kLeftParen);
  function->args = ParseParameters(kRightParen);
  Expect(kRightParen);
  if (Accept(kArrow)) function->returns = ParseExpression();
  function->body = ParseBlock();
  return Finish(first, function);
}

Stmt* Grammar::ParseClass(Exprs decorators) {
  const Token& first = Take();
  auto* node = New<ClassDef>(first, ExpectName());
  node->decorator_list = std::move(decorators);
  node->type_params = ParseTypeParams();
  if (At(kLeftParen)) {
    ParseArguments(node->bases, node->keywords, /*allow_generator=*/false);
  }
  node->body = ParseBlock();
  return Finish(first, node);
}

Stmt* Grammar::ParseTypeAlias() {
  const Token& first = Take();
  Expr* name = ParseName(Context::kStore);
  std::vector<TypeParam*> params = ParseTypeParams();
  Expect(kAssign);
  return New<TypeAlias>(first, name, std::move(params), ParseExpression());
}

Expr* Grammar::ParseLambda() {
  const Nesting nesting(*this);
  const Token& first = Take();
  Arguments* parameters = ParseParameters(kColon);
  Expect(kColon);
  return New<Lambda>(first, parameters, ParseExpression());
}

// Stops before `closer`: a parenthesis, or the colon of a lambda.
Arguments* Grammar::ParseParameters(TokenKind closer) {
  const bool annotated = closer != kColon;
  const Rule annotation = annotated ? &Grammar::ParseExpression : nullptr;
  const Token& first = next();
  auto* all = New<Arguments>(first);
  const Token* star = nullptr;
  while (!At(closer)) {
    const Token& token = next();
    if (all->kwarg != nullptr) {
      Fail(token.range, "no parameter can follow the one with '**'");
    } else if (Accept(kSlash)) {
      if (star != nullptr || all->args.empty() || !all->posonlyargs.empty()) {
        Fail(token.range, "'/' must come once, after a parameter, before '*'");
      }
      all->posonlyargs.swap(all->args);
    } else if (Accept(kStar)) {
      if (star != nullptr) Fail(token.range, "'*' may appear only once");
      star = &token;
      if (At(kName)) {
        all->vararg =
            ParseParameter(annotated ? &Grammar::ParseStarExpression : nullptr);
      }
    } else if (Accept(kDoubleStar)) {
      all->kwarg = ParseParameter(annotation);
    } else {
      ParseNamedParameter(*all, star != nullptr, annotation);
    }
    if (!Accept(kComma)) break;
  }
  if (star != nullptr && all->vararg == nullptr && all->kwonlyargs.empty()) {
    Fail(star->range, "named parameters must follow a bare '*'");
  }
  return Finish(first, all);
}

void Grammar::ParseNamedParameter(Arguments& all, bool keyword_only,
                                  Rule annotation) {
  Arg* parameter = ParseParameter(annotation);
  Expr* value = Accept(kAssign) ? ParseExpression() : nullptr;
  if (keyword_only) {
    all.kwonlyargs.push_back(parameter);
    all.kw_defaults.push_back(value);
    return;
  }
  all.args.push_back(parameter);
  if (value != nullptr) {
    all.defaults.push_back(value);
  } else if (!all.defaults.empty()) {
    Fail(parameter->range,
         "a parameter without a default follows one with a default");
  }
}

// `annotation` is null in a lambda.
Arg* Grammar::ParseParameter(Rule annotation) {
  const Token& first = next();
  auto* parameter = New<Arg>(first, ExpectName());
  if (annotation != nullptr && Accept(kColon)) {
    parameter->annotation = (this->*annotation)();
  }
  return Finish(first, parameter);
}

std::vector<TypeParam*> Grammar::ParseTypeParams() {
  std::vector<TypeParam*> params;
  if (!Accept(kLeftBracket)) return params;
  if (At(kRightBracket)) FailExpecting("a type parameter");
  ParseItemsUntil(kRightBracket, [&] { params.push_back(ParseTypeParam()); });
  return params;
}

TypeParam* Grammar::ParseTypeParam() {
  const Token& first = next();
  TypeParam* param = nullptr;
  if (Accept(kStar)) {
    param = New<TypeVarTuple>(first, ExpectName());
  } else if (Accept(kDoubleStar)) {
    param = New<ParamSpec>(first, ExpectName());
  } else {
    std::string name = ExpectName();
    param = New<TypeVar>(first, std::move(name),
                         Accept(kColon) ? ParseExpression() : nullptr);
  }
  if (Accept(kAssign)) {
    param->default_value =
        param->Is<TypeVarTuple>() ? ParseStarExpression() : ParseExpression();
  }
  return Finish(first, param);
}

}  // namespace wick::parser
