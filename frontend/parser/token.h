#ifndef WICK_FRONTEND_PARSER_TOKEN_H_
#define WICK_FRONTEND_PARSER_TOKEN_H_

#include <optional>
#include <string_view>

#include "ir/syntax/node.h"
#include "ir/syntax/operators.h"

namespace wick::parser {

enum class TokenKind {
  kEnd,
  kNewline,
  kIndent,
  kDedent,
  kName,  // Soft keywords too.
  kInt,
  kFloat,
  kImaginary,
  kString,
  kBytes,
  kFStringStart,
  kFStringText,
  kFStringEnd,
  kAugmentedAssign,  // A binary operator and `=`.

  // Keywords.
  kFalse,
  kNone,
  kTrue,
  kAnd,
  kAs,
  kAssert,
  kAsync,
  kAwait,
  kBreak,
  kClass,
  kContinue,
  kDef,
  kDel,
  kElif,
  kElse,
  kExcept,
  kFinally,
  kFor,
  kFrom,
  kGlobal,
  kIf,
  kImport,
  kIn,
  kIs,
  kLambda,
  kNonlocal,
  kNot,
  kOr,
  kPass,
  kRaise,
  kReturn,
  kTry,
  kWhile,
  kWith,
  kYield,

  // Punctuation.
  kLeftParen,
  kRightParen,
  kLeftBracket,
  kRightBracket,
  kLeftBrace,
  kRightBrace,
  kComma,
  kColon,
  kSemicolon,
  kDot,
  kEllipsis,
  kArrow,
  kAssign,
  kWalrus,
  kExclamation,
  kTilde,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,

  // In the order of syntax::BinaryOperator.
  kPlus,
  kMinus,
  kStar,
  kAt,
  kSlash,
  kPercent,
  kDoubleStar,
  kLeftShift,
  kRightShift,
  kBar,
  kCaret,
  kAmpersand,
  kDoubleSlash,
};

struct Token {
  TokenKind kind;
  std::string_view text;  // Points into the Source.
  syntax::SourceRange range;
};

// The text of a keyword or of punctuation; for other kinds, a description.
std::string_view Spelling(TokenKind kind);

// The keyword that `word` spells, or kName. `word` is not empty.
TokenKind KeywordOrName(std::string_view word);

// The longest punctuation or operator that `text` starts with, if any. Never
// kAugmentedAssign: that is a binary operator with `=` after it.
std::optional<TokenKind> LeadingPunctuation(std::string_view text);

inline std::optional<syntax::BinaryOperator> AsBinaryOperator(TokenKind kind) {
  if (kind < TokenKind::kPlus) return std::nullopt;
  return static_cast<syntax::BinaryOperator>(
      static_cast<int>(kind) - static_cast<int>(TokenKind::kPlus));
}

}  // namespace wick::parser

#endif  // WICK_FRONTEND_PARSER_TOKEN_H_
