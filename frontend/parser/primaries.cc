#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "frontend/parser/grammar.h"

namespace wick::parser {

using namespace syntax;  // The rules name nearly every kind of node.
using enum TokenKind;

namespace {

std::optional<ConstantKind> AsConstantKind(TokenKind kind) {
  if (kind == kNone) return ConstantKind::kNone;
  if (kind == kTrue) return ConstantKind::kTrue;
  if (kind == kFalse) return ConstantKind::kFalse;
  if (kind == kEllipsis) return ConstantKind::kEllipsis;
  if (kind == kInt) return ConstantKind::kInt;
  if (kind == kFloat) return ConstantKind::kFloat;
  if (kind == kImaginary) return ConstantKind::kImaginary;
  return std::nullopt;
}

}  // namespace

Expr* Grammar::ParsePrimary() {
  const Token& first = next();
  Expr* expr = ParseAtom();
  while (true) {
    if (At(kDot)) {
      expr = ParseAttribute(first, expr);
    } else if (At(kLeftParen)) {
      auto* call = New<Call>(first, expr);
      ParseArguments(call->args, call->keywords, /*allow_generator=*/true);
      expr = Finish(first, call);
    } else if (At(kLeftBracket)) {
      expr = ParseSubscript(first, expr);
    } else {
      return expr;
    }
  }
}

Expr* Grammar::ParseAttribute(const Token& first, Expr* value) {
  Expect(kDot);
  return New<Attribute>(first, value, ExpectName());
}

void Grammar::ParseArguments(Exprs& args, std::vector<Keyword*>& keywords,
                             bool allow_generator) {
  const Token& paren = Take();
  bool unpacked_keywords = false;
  Expr* generator = nullptr;
  ParseItemsUntil(kRightParen, [&] {
    const Token& first = next();
    if (Accept(kDoubleStar)) {
      unpacked_keywords = true;
      keywords.push_back(New<Keyword>(first, "", ParseExpression()));
    } else if (At(kName, kAssign)) {
      std::string name = ExpectName();
      Take();
      keywords.push_back(
          New<Keyword>(first, std::move(name), ParseExpression()));
    } else if (At(kStar)) {
      if (unpacked_keywords) Fail(first.range, "'*' cannot follow '**'");
      args.push_back(ParseStarred(&Grammar::ParseExpression));
    } else {
      args.push_back(ParseNamedExpression());
      if (!keywords.empty()) {
        Fail(first.range, "a positional argument follows a keyword argument");
      }
      if (!AtComprehension()) return;
      Expr* element = args.back();
      generator =
          New<GeneratorExp>(first, element, ParseComprehensions(*element));
      args.back() = generator;
      if (!allow_generator || args.size() > 1 || At(kComma)) {
        Fail(first.range, "this generator expression needs parentheses");
      }
    }
  });
  if (generator != nullptr) Finish(paren, generator);
}

Expr* Grammar::ParseSubscript(const Token& first, Expr* value) {
  Expect(kLeftBracket);
  const Token& inner = next();
  Expr* slice = ParseSlice();
  if (At(kComma) || slice->Is<Starred>()) {
    Exprs elements = {slice};
    while (Accept(kComma) && !At(kRightBracket)) {
      elements.push_back(ParseSlice());
    }
    slice = New<Tuple>(inner, std::move(elements));
  }
  Expect(kRightBracket);
  return New<Subscript>(first, value, slice);
}

Expr* Grammar::ParseSlice() {
  if (At(kStar)) return ParseStarred(&Grammar::ParseExpression);
  if (At(kName, kWalrus)) return ParseNamedExpression();
  const Token& first = next();
  Expr* lower = At(kColon) ? nullptr : ParseExpression();
  if (lower != nullptr && !At(kColon)) return lower;
  Take();
  Expr* upper = AtExpression() ? ParseExpression() : nullptr;
  Expr* step = Accept(kColon) && AtExpression() ? ParseExpression() : nullptr;
  return New<Slice>(first, lower, upper, step);
}

Expr* Grammar::ParseAtom() {
  if (At(kName)) return ParseName(Context::kLoad);
  if (At(kString) || At(kBytes) || At(kFStringStart)) return ParseStrings();
  if (At(kLeftParen)) return ParseParenthesized();
  if (At(kLeftBracket)) return ParseListDisplay();
  if (At(kLeftBrace)) return ParseBraceDisplay();
  const std::optional<ConstantKind> type = AsConstantKind(next().kind);
  if (!type) FailExpecting("an expression");
  const Token& token = Take();
  return New<Constant>(token, type.value_or(ConstantKind::kNone), token.text);
}

Expr* Grammar::ParseName(Context context) {
  const Token& first = next();
  return New<Name>(first, ExpectName(), context);
}

Expr* Grammar::ParseParenthesized() {
  const Token& first = Take();
  if (Accept(kRightParen)) return New<Tuple>(first);
  if (At(kYield)) {
    Expr* yield = ParseYieldOrExpressions();
    Expect(kRightParen);
    return yield;
  }
  Expr* element = ParseStarNamedExpression();
  if (At(kComma)) {
    return New<Tuple>(first, ParseElementsAfter(element, kRightParen));
  }
  if (AtComprehension()) {
    Expr* generator =
        New<GeneratorExp>(first, element, ParseComprehensions(*element));
    Expect(kRightParen);
    return Finish(first, generator);
  }
  if (element->Is<Starred>()) FailExpecting(kComma);
  Expect(kRightParen);
  return element;
}

Expr* Grammar::ParseListDisplay() {
  const Token& first = Take();
  if (Accept(kRightBracket)) return New<List>(first);
  Expr* element = ParseStarNamedExpression();
  if (!AtComprehension()) {
    return New<List>(first, ParseElementsAfter(element, kRightBracket));
  }
  Expr* list = New<ListComp>(first, element, ParseComprehensions(*element));
  Expect(kRightBracket);
  return Finish(first, list);
}

Expr* Grammar::ParseBraceDisplay() {
  const Token& first = Take();
  if (Accept(kRightBrace)) return New<Dict>(first);
  if (At(kDoubleStar)) return ParseDict(first, nullptr);
  const bool may_be_key = !At(kStar) && !At(kName, kWalrus);
  Expr* element = ParseStarNamedExpression();
  if (may_be_key && At(kColon)) return ParseDict(first, element);
  if (!AtComprehension()) {
    return New<Set>(first, ParseElementsAfter(element, kRightBrace));
  }
  Expr* set = New<SetComp>(first, element, ParseComprehensions(*element));
  Expect(kRightBrace);
  return Finish(first, set);
}

// Goes on after `first_key`, which is null if the dict starts with `**`.
Expr* Grammar::ParseDict(const Token& first, Expr* first_key) {
  const auto parse_value = [&](const Expr* key) {
    Expect(key != nullptr ? kColon : kDoubleStar);
    return key != nullptr ? ParseExpression() : ParseBitOr();
  };
  Expr* first_value = parse_value(first_key);
  if (first_key != nullptr && AtComprehension()) {
    Expr* dict = New<DictComp>(first, first_key, first_value,
                               ParseComprehensions(*first_value));
    Expect(kRightBrace);
    return Finish(first, dict);
  }
  auto* dict = New<Dict>(first, Exprs{first_key}, Exprs{first_value});
  while (Accept(kComma) && !At(kRightBrace)) {
    dict->keys.push_back(At(kDoubleStar) ? nullptr : ParseExpression());
    dict->values.push_back(parse_value(dict->keys.back()));
  }
  Expect(kRightBrace);
  return Finish(first, dict);
}

// Returns `element` and those after it, and takes `closer`.
Grammar::Exprs Grammar::ParseElementsAfter(Expr* element, TokenKind closer) {
  Exprs elements = {element};
  while (Accept(kComma) && !At(closer)) {
    elements.push_back(ParseStarNamedExpression());
  }
  Expect(closer);
  return elements;
}

bool Grammar::AtComprehension() const { return At(kFor) || At(kAsync, kFor); }

std::vector<Comprehension*> Grammar::ParseComprehensions(const Expr& element) {
  if (element.Is<Starred>()) {
    Fail(element.range, "a comprehension cannot unpack its element");
  }
  std::vector<Comprehension*> clauses;
  while (AtComprehension()) {
    const Token& first = next();
    auto* clause = New<Comprehension>(first);
    clause->is_async = Accept(kAsync);
    Expect(kFor);
    clause->target = ParseTargets();
    Expect(kIn);
    clause->iter = ParseOperation(Precedence::kOr);
    while (Accept(kIf)) clause->ifs.push_back(ParseOperation(Precedence::kOr));
    clauses.push_back(Finish(first, clause));
  }
  return clauses;
}

}  // namespace wick::parser
