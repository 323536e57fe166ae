#include <string>
#include <utility>
#include <vector>

#include "frontend/parser/grammar.h"

namespace wick::parser {

using namespace syntax;  // The rules name nearly every kind of node.
using enum TokenKind;

Pattern* Grammar::ParseCasePattern() {
  const Token& first = next();
  std::vector<Pattern*> patterns = {ParseStarOrPattern()};
  if (!At(kComma)) return RefuseStar(patterns.front());
  while (Accept(kComma) && !At(kColon) && !At(kIf)) {
    patterns.push_back(ParseStarOrPattern());
  }
  return New<MatchSequence>(first, std::move(patterns));
}

Pattern* Grammar::ParseStarOrPattern() {
  const Token& first = next();
  if (!Accept(kStar)) return ParsePattern();
  if (!AtSoftKeyword("_")) return New<MatchStar>(first, ExpectName());
  Take();
  return New<MatchStar>(first);
}

Pattern* Grammar::ParsePattern() {
  const Token& first = next();
  Pattern* pattern = ParseOrPattern();
  if (!Accept(kAs)) return pattern;
  return New<MatchAs>(first, pattern, ParseCaptureName());
}

Pattern* Grammar::ParseOrPattern() {
  const Token& first = next();
  std::vector<Pattern*> patterns = {ParseClosedPattern()};
  while (Accept(kBar)) patterns.push_back(ParseClosedPattern());
  if (patterns.size() == 1) return patterns.front();
  return New<MatchOr>(first, std::move(patterns));
}

Pattern* Grammar::ParseClosedPattern() {
  const Token& first = next();
  if (At(kName)) return ParseNamePattern();
  if (At(kLeftParen)) return ParseSequencePattern(kRightParen);
  if (At(kLeftBracket)) return ParseSequencePattern(kRightBracket);
  if (At(kLeftBrace)) return ParseMappingPattern();
  if (Accept(kNone)) return New<MatchSingleton>(first, ConstantKind::kNone);
  if (Accept(kTrue)) return New<MatchSingleton>(first, ConstantKind::kTrue);
  if (Accept(kFalse)) return New<MatchSingleton>(first, ConstantKind::kFalse);
  return New<MatchValue>(first, ParsePatternLiteral());
}

// A wildcard, a capture, a dotted value or a class.
Pattern* Grammar::ParseNamePattern() {
  const Token& first = next();
  if (AtSoftKeyword("_")) return New<MatchAs>(Take());
  if (!At(kName, kDot) && !At(kName, kLeftParen)) {
    return New<MatchAs>(first, nullptr, ExpectName());
  }
  Expr* value = ParseDottedValue();
  if (At(kLeftParen)) return ParseClassPattern(first, value);
  return New<MatchValue>(first, value);
}

Pattern* Grammar::ParseClassPattern(const Token& first, Expr* cls) {
  auto* node = New<MatchClass>(first, cls);
  Expect(kLeftParen);
  ParseItemsUntil(kRightParen, [&] {
    if (At(kName, kAssign)) {
      node->kwd_attrs.push_back(ExpectName());
      Take();
      node->kwd_patterns.push_back(ParsePattern());
    } else if (node->kwd_attrs.empty()) {
      node->patterns.push_back(ParsePattern());
    } else {
      Fail(next().range, "a positional pattern follows a keyword pattern");
    }
  });
  return Finish(first, node);
}

Pattern* Grammar::ParseSequencePattern(TokenKind closer) {
  const Token& first = Take();
  std::vector<Pattern*> patterns;
  bool has_comma = false;
  ParseItemsUntil(closer, [&] {
    patterns.push_back(ParseStarOrPattern());
    has_comma |= At(kComma);
  });
  if (closer == kRightParen && !patterns.empty() && !has_comma) {
    return RefuseStar(patterns.front());
  }
  return New<MatchSequence>(first, std::move(patterns));
}

Pattern* Grammar::ParseMappingPattern() {
  const Token& first = Take();
  auto* node = New<MatchMapping>(first);
  ParseItemsUntil(kRightBrace, [&] {
    if (!node->rest.empty()) {
      FailExpecting(kRightBrace);
    } else if (Accept(kDoubleStar)) {
      node->rest = ParseCaptureName();
    } else {
      node->keys.push_back(At(kName, kDot) ? ParseDottedValue()
                                           : ParsePatternLiteral());
      Expect(kColon);
      node->patterns.push_back(ParsePattern());
    }
  });
  return Finish(first, node);
}

Pattern* Grammar::RefuseStar(Pattern* pattern) {
  if (pattern->Is<MatchStar>()) {
    Fail(pattern->range, "a starred pattern must be in a sequence");
  }
  return pattern;
}

// A string, None, True, False, or a number such as `-1 + 2j`.
Expr* Grammar::ParsePatternLiteral() {
  if (At(kString) || At(kBytes) || At(kFStringStart) || At(kNone) ||
      At(kTrue) || At(kFalse)) {
    return ParseAtom();
  }
  const Token& first = next();
  const bool negative = Accept(kMinus);
  const bool real = At(kInt) || At(kFloat);
  if (!real && !At(kImaginary)) {
    FailExpecting(negative ? "a number" : "a pattern");
  }
  Expr* number = ParseAtom();
  if (negative) number = New<UnaryOp>(first, UnaryOperator::kUSub, number);
  if (!real || (!At(kPlus) && !At(kMinus))) return number;
  const BinaryOperator op = *AsBinaryOperator(Take().kind);
  if (!At(kImaginary)) FailExpecting(kImaginary);
  return New<BinOp>(first, number, op, ParseAtom());
}

Expr* Grammar::ParseDottedValue() {
  const Token& first = next();
  Expr* value = ParseName(Context::kLoad);
  while (At(kDot)) value = ParseAttribute(first, value);
  return value;
}

std::string Grammar::ParseCaptureName() {
  if (AtSoftKeyword("_")) Fail(next().range, "cannot capture into '_' here");
  return ExpectName();
}

}  // namespace wick::parser
