#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "frontend/parser/grammar.h"

namespace wick::parser {

using namespace syntax;  // The rules name nearly every kind of node.
using enum TokenKind;

namespace {

// The source between two tokens, without its comments.
std::string SourceBetween(const Token& before, const Token& after) {
  std::string text;
  for (const Token* token = &before; token != &after; ++token) {
    if (token != &before) text += token->text;
    bool in_comment = false;
    for (const char c :
         std::string_view(token->text.end(), token[1].text.begin())) {
      in_comment = c == '#' || (in_comment && c != '\n');
      if (!in_comment) text += c;
    }
  }
  return text;
}

// Whether `text` ends in a lone backslash or in a short octal escape that the
// character `following` would continue.
bool EndsInOpenEscape(std::string_view text, char following) {
  const size_t last = text.find_last_not_of("01234567");
  if (last == std::string_view::npos || text[last] != '\\') return false;
  const size_t backslashes = last - text.find_last_not_of('\\', last);
  const size_t digits = text.size() - last - 1;
  return backslashes % 2 == 1 &&
         (digits == 0 || (digits < 3 && absl::ascii_isdigit(following)));
}

// Whether `text` would be read otherwise if it stood right after `before`.
bool WouldRunTogether(std::string_view before, std::string_view text,
                      const Quoting& quoting) {
  const char quote = quoting.quote[0];
  return (before.ends_with(quote) && text.starts_with(quote)) ||
         (!quoting.raw && EndsInOpenEscape(before, text.front()));
}

// Spells `text` for use in an f-string. Returns nothing if that needs an escape
// and the string is raw.
std::optional<std::string> SpellAsText(std::string_view text,
                                       const Quoting& quoting, bool in_spec) {
  const bool has_quote = text.find(quoting.quote) != std::string_view::npos;
  std::string spelling;
  for (const char c : text) {
    const bool brace = c == '{' || c == '}';
    if (c == '\\' || (has_quote && c == quoting.quote[0]) ||
        (brace && in_spec) || (c == '\n' && quoting.quote.size() == 1)) {
      if (quoting.raw) return std::nullopt;
      absl::StrAppendFormat(&spelling, "\\x%02x", c);
    } else {
      spelling.append(brace ? 2 : 1, c);
    }
  }
  return spelling;
}

}  // namespace

Expr* Grammar::ParseStrings() {
  const Token& first = next();
  Exprs literals;
  while (At(kString) || At(kBytes) || At(kFStringStart)) {
    if (At(kBytes) != (first.kind == kBytes)) {
      Fail(next().range, "cannot join bytes and a string");
      break;
    }
    literals.push_back(At(kFStringStart) ? ParseFString()
                                         : ParsePlainStrings());
  }
  if (literals.size() == 1) return literals.front();
  return New<JoinedStr>(first, std::move(literals));
}

Expr* Grammar::ParsePlainStrings() {
  const Token& first = Take();
  std::string spelling(first.text);
  while (At(first.kind)) absl::StrAppend(&spelling, " ", Take().text);
  return New<Constant>(
      first, first.kind == kBytes ? ConstantKind::kBytes : ConstantKind::kStr,
      std::move(spelling));
}

Expr* Grammar::ParseFString() {
  const Token& first = Take();
  Exprs values;
  ParseFStringValues(*ScanOpeningQuote(first.text), /*in_spec=*/false, values);
  Expect(kFStringEnd);
  return New<JoinedStr>(first, std::move(values), first.text);
}

void Grammar::ParseFStringValues(const Quoting& quoting, bool in_spec,
                                 Exprs& values) {
  while (At(kFStringText) || At(kLeftBrace)) {
    if (At(kLeftBrace)) {
      ParseField(quoting, in_spec, values);
    } else {
      const Token& text = Take();
      values.push_back(
          New<Constant>(text, ConstantKind::kFStringText, text.text));
    }
  }
}

void Grammar::ParseField(const Quoting& quoting, bool in_spec, Exprs& values) {
  const Token& brace = Take();
  auto* field = New<FormattedValue>(brace, ParseYieldOrExpressions());
  const bool debug = Accept(kAssign);
  if (debug) AppendDebugText(brace, quoting, in_spec, values);
  if (At(kExclamation)) {
    const std::string_view mark = Take().text;
    const std::string_view letter = next().text;
    if (!At(kName) || letter.begin() != mark.end() ||
        (letter != "s" && letter != "r" && letter != "a")) {
      Fail(next().range, "'s', 'r' or 'a' must come right after '!'");
    } else {
      field->conversion = Take().text.front();
    }
  }
  if (At(kColon)) {
    const Token& colon = Take();
    Exprs spec;
    ParseFStringValues(quoting, /*in_spec=*/true, spec);
    field->format_spec = New<JoinedStr>(colon, std::move(spec));
  } else if (debug && field->conversion == 0) {
    field->conversion = 'r';
  }
  Expect(kRightBrace);
  values.push_back(Finish(brace, field));
}

// Appends the text that `{x = }` shows, so that it outlives any change to `x`.
void Grammar::AppendDebugText(const Token& brace, const Quoting& quoting,
                              bool in_spec, Exprs& values) {
  const std::string text = SourceBetween(brace, next());
  std::optional<std::string> spelling = SpellAsText(text, quoting, in_spec);
  const Constant* before =
      values.empty() ? nullptr : values.back()->As<Constant>();
  if (spelling && (before == nullptr ||
                   !WouldRunTogether(before->spelling, *spelling, quoting))) {
    values.push_back(
        New<Constant>(brace, ConstantKind::kFStringText, *std::move(spelling)));
    return;
  }
  // A field that holds the text as a string gives the same result.
  const Quoting inner = {.quote = quoting.quote[0] == '"' ? "'" : "\""};
  values.push_back(New<FormattedValue>(
      brace,
      New<Constant>(
          brace, ConstantKind::kStr,
          absl::StrCat(inner.quote, *SpellAsText(text, inner, /*in_spec=*/true),
                       inner.quote))));
}

}  // namespace wick::parser
