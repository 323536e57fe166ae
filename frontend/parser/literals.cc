#include "frontend/parser/literals.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

namespace wick::parser {
namespace {

bool IsDigit(char c, int base) {
  return base == 16 ? absl::ascii_isxdigit(c) : c >= '0' && c < '0' + base;
}

// Returns the end of the digits at `at`, which single underscores may separate.
size_t SkipDigits(std::string_view text, size_t at, int base) {
  if (!IsDigit(text[at], base)) return at;
  while (IsDigit(text[at], base) ||
         (text[at] == '_' && IsDigit(text[at + 1], base))) {
    ++at;
  }
  return at;
}

int BaseOf(std::string_view text) {
  if (text[0] != '0') return 10;
  const char letter = absl::ascii_tolower(text[1]);
  return letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
}

Number ScanDecimal(std::string_view text) {
  Number number;
  size_t end = SkipDigits(text, 0, 10);
  if (text[end] == '.') {
    number.kind = TokenKind::kFloat;
    end = SkipDigits(text, end + 1, 10);
  }
  if (absl::ascii_tolower(text[end]) == 'e') {
    const bool has_sign = text[end + 1] == '+' || text[end + 1] == '-';
    const size_t digits = end + (has_sign ? 2 : 1);
    if (IsDigit(text[digits], 10)) {
      number.kind = TokenKind::kFloat;
      end = SkipDigits(text, digits, 10);
    }
  }
  if (absl::ascii_tolower(text[end]) == 'j') {
    number.kind = TokenKind::kImaginary;
    ++end;
  }
  if (number.kind == TokenKind::kInt && text[0] == '0' &&
      text.find_first_not_of("0_") < end) {
    number.error = "a decimal integer cannot start with 0; use 0o for octal";
  }
  number.length = end;
  return number;
}

// Python still reads `1if x else 2`, but no other word may touch a number.
bool MayFollowNumber(std::string_view rest) {
  static constexpr std::string_view kKeywords[] = {"and", "else", "for", "if",
                                                   "in",  "is",   "not", "or"};
  if (!absl::ascii_isalnum(rest[0]) && rest[0] != '_') return true;
  return std::ranges::any_of(
      kKeywords, [&](std::string_view word) { return rest.starts_with(word); });
}

size_t HexEscapeLength(std::string_view text, size_t count) {
  const std::string_view digits = text.substr(2, count);
  uint32_t code = 0;
  const bool valid = digits.size() == count &&
                     std::ranges::all_of(digits, absl::ascii_isxdigit) &&
                     absl::SimpleHexAtoi(digits, &code) && code <= 0x10FFFF;
  return valid ? 2 + count : 0;
}

size_t NamedEscapeLength(std::string_view text) {
  constexpr std::string_view kOpening = "\\N{";
  if (!text.starts_with(kOpening)) return 0;
  size_t end = kOpening.size();
  while (absl::ascii_isalnum(text[end]) || text[end] == ' ' ||
         text[end] == '-') {
    ++end;
  }
  return end > kOpening.size() && text[end] == '}' ? end + 1 : 0;
}

}  // namespace

Number ScanNumber(std::string_view text) {
  constexpr std::string_view kInvalid = "invalid number";
  Number number;
  if (const int base = BaseOf(text); base == 10) {
    number = ScanDecimal(text);
  } else {
    const size_t digits = text[2] == '_' ? 3 : 2;
    number.length = SkipDigits(text, digits, base);
    if (number.length == digits) number.error = kInvalid;
  }
  if (!MayFollowNumber(text.substr(number.length))) number.error = kInvalid;
  return number;
}

std::optional<Quoting> ScanOpeningQuote(std::string_view text) {
  Quoting quoting;
  size_t at = 0;
  for (; text[at] != '"' && text[at] != '\''; ++at) {
    const char letter = absl::ascii_tolower(text[at]);
    const bool has_type = quoting.bytes || quoting.formatted;
    if (letter == 'r' && !quoting.raw) {
      quoting.raw = true;
    } else if (letter == 'b' && !has_type) {
      quoting.bytes = true;
    } else if (letter == 'f' && !has_type) {
      quoting.formatted = true;
    } else if (letter != 'u' || at > 0 || absl::ascii_isalpha(text[1])) {
      return std::nullopt;
    }
  }
  const bool triple =
      text.substr(at, 3) == (text[at] == '"' ? "\"\"\"" : "'''");
  quoting.quote = text.substr(at, triple ? 3 : 1);
  quoting.length = at + quoting.quote.size();
  return quoting;
}

size_t LongEscapeLength(std::string_view text, bool bytes) {
  if (text[1] == 'x') return HexEscapeLength(text, 2);
  if (bytes) return 1;
  if (text[1] == 'u') return HexEscapeLength(text, 4);
  if (text[1] == 'U') return HexEscapeLength(text, 8);
  return text[1] == 'N' ? NamedEscapeLength(text) : 1;
}

}  // namespace wick::parser
