#include "frontend/parser/token.h"

#include <array>
#include <cstdint>
#include <iterator>

namespace wick::parser {
namespace {

// In the order of TokenKind.
// clang-format off
constexpr std::string_view kSpellings[] = {
    "the end of the file", "the end of the line", "an indented block",
    "the end of the block", "a name", "an integer", "a float",
    "an imaginary number", "a string", "bytes", "an f-string", "text",
    "the end of the f-string", "an augmented assignment",

    "False", "None", "True", "and", "as", "assert", "async", "await", "break",
    "class", "continue", "def", "del", "elif", "else", "except", "finally",
    "for", "from", "global", "if", "import", "in", "is", "lambda", "nonlocal",
    "not", "or", "pass", "raise", "return", "try", "while", "with", "yield",

    "(", ")", "[", "]", "{", "}", ",", ":", ";", ".", "...", "->", "=", ":=",
    "!", "~", "==", "!=", "<", "<=", ">", ">=",

    "+", "-", "*", "@", "/", "%", "**", "<<", ">>", "|", "^", "&", "//",
};
// clang-format on
static_assert(std::size(kSpellings) ==
              static_cast<size_t>(TokenKind::kDoubleSlash) + 1);

// For each byte, the kinds whose spelling starts with it, and then a 0.
using FirstByteIndex = std::array<std::array<uint8_t, 6>, 256>;

constexpr FirstByteIndex kByFirstByte = [] {
  FirstByteIndex index = {};
  for (size_t kind = static_cast<size_t>(TokenKind::kFalse);
       kind < std::size(kSpellings); ++kind) {
    auto& row = index[kSpellings[kind].front()];
    size_t count = 0;
    while (row[count] != 0) ++count;
    row[count] = kind;
  }
  return index;
}();

}  // namespace

std::string_view Spelling(TokenKind kind) {
  return kSpellings[static_cast<size_t>(kind)];
}

TokenKind KeywordOrName(std::string_view word) {
  for (const uint8_t kind : kByFirstByte[static_cast<uint8_t>(word.front())]) {
    if (kind == 0 || kind > static_cast<uint8_t>(TokenKind::kYield)) break;
    if (word == kSpellings[kind]) return static_cast<TokenKind>(kind);
  }
  return TokenKind::kName;
}

std::optional<TokenKind> LeadingPunctuation(std::string_view text) {
  std::optional<TokenKind> longest;
  for (const uint8_t kind : kByFirstByte[static_cast<uint8_t>(text.front())]) {
    if (kind < static_cast<uint8_t>(TokenKind::kLeftParen)) break;
    if (text.starts_with(kSpellings[kind]) &&
        (!longest || kSpellings[kind].size() > Spelling(*longest).size())) {
      longest = static_cast<TokenKind>(kind);
    }
  }
  return longest;
}

}  // namespace wick::parser
