#ifndef WICK_FRONTEND_PARSER_LITERALS_H_
#define WICK_FRONTEND_PARSER_LITERALS_H_

#include <cstddef>
#include <optional>
#include <string_view>

#include "frontend/parser/token.h"

namespace wick::parser {

// The number that a text starts with.
struct Number {
  TokenKind kind = TokenKind::kInt;
  size_t length = 0;
  std::string_view error;  // Empty if the number is valid.
};

// `text` starts with a digit, or with a dot and a digit, and ends in a newline.
Number ScanNumber(std::string_view text);

// What the prefix and the opening quote of a string say.
struct Quoting {
  bool raw = false;
  bool bytes = false;
  bool formatted = false;
  std::string_view quote;  // One character or three.
  size_t length = 0;       // Of the prefix and the quote.
};

// Returns nothing unless `text` starts with a valid prefix and a quote.
std::optional<Quoting> ScanOpeningQuote(std::string_view text);

// The length of the escape that `text` starts with, in a string that is not
// raw, or 0 if it is malformed. It is 1 for a backslash that starts no escape
// longer than two bytes. The name in `\N{...}` is not looked up.
size_t LongEscapeLength(std::string_view text, bool bytes);

}  // namespace wick::parser

#endif  // WICK_FRONTEND_PARSER_LITERALS_H_
