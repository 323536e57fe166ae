#include "frontend/parser/tokenizer.h"

#include <limits>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "frontend/parser/limits.h"
#include "frontend/parser/literals.h"
#include "frontend/parser/unicode.h"
#include "ir/support/status_macros.h"

namespace wick::parser {
namespace {

using enum TokenKind;

// The text ends in a newline, so any other byte has one after it to look at.
class Tokenizer {
 public:
  explicit Tokenizer(const Source& source)
      : source_(source), text_(source.text()) {}

  absl::StatusOr<std::vector<Token>> Run() &&;

 private:
  // Something that is open, which decides how the text in it is read.
  struct Scope {
    enum class Type { kBracket, kFString, kField, kFormatSpec };
    Type type;
    size_t offset;    // Of what opened it.
    Quoting quoting;  // Of the f-string that it is or belongs to.
  };

  // Lines must compare alike whether a tab is 8 columns wide or 1.
  struct Indent {
    size_t wide = 0;
    size_t narrow = 0;
  };

  absl::Status ScanNext();
  absl::Status ScanIndentation();
  absl::Status ChangeIndent(const Indent& indent);
  absl::Status ScanContinuation();
  absl::Status ScanCode();
  absl::Status ScanWord();
  absl::Status ScanPunctuation();
  absl::Status CloseBracket(char closer);
  absl::Status ScanString(const Quoting& quoting);
  absl::Status ScanFStringText();
  absl::Status ScanStringCharacter(const Quoting& quoting);
  absl::Status Open(Scope::Type type, const Quoting& quoting);
  absl::Status NeverClosed(const Scope& scope) const;
  absl::Status InvalidCharacter() const;

  std::string_view rest() const { return text_.substr(at_); }
  int column() const { return static_cast<int>(at_ - line_start_); }
  bool In(Scope::Type type) const {
    return !scopes_.empty() && scopes_.back().type == type;
  }
  bool AtQuote(const Quoting& quoting) const {
    return text_[at_] == quoting.quote[0] && rest().starts_with(quoting.quote);
  }
  void SkipNewline() {
    line_start_ = ++at_;
    ++line_;
  }
  void StartToken() {
    start_ = at_;
    range_.line = line_;
    range_.column = column();
  }
  // Takes `length` more bytes and ends the token.
  void Emit(TokenKind kind, size_t length = 0) {
    at_ += length;
    range_.end_line = line_;
    range_.end_column = column();
    tokens_.push_back({kind, text_.substr(start_, at_ - start_), range_});
  }
  absl::Status Error(std::string_view what) const {
    return source_.ErrorAtOffset(at_, what);
  }

  const Source& source_;
  const std::string_view text_;
  size_t at_ = 0;
  int line_ = 1;
  size_t line_start_ = 0;
  bool at_logical_line_start_ = true;
  size_t start_ = 0;  // Of the current token, as is `range_`.
  syntax::SourceRange range_;
  std::vector<Scope> scopes_;
  std::vector<Indent> indents_ = std::vector<Indent>(1);
  std::vector<Token> tokens_;
};

absl::StatusOr<std::vector<Token>> Tokenizer::Run() && {
  if (text_.size() >= std::numeric_limits<int>::max()) {
    return Error("the source is larger than 2 GiB");
  }
  if (const size_t null = text_.find('\0'); null != std::string_view::npos) {
    return source_.ErrorAtOffset(null, "source cannot contain a null byte");
  }
  tokens_.reserve(text_.size() / 8);
  while (at_ < text_.size()) WICK_RETURN_IF_ERROR(ScanNext());
  if (!scopes_.empty()) return NeverClosed(scopes_.back());
  // An error at the end of the file shows the last line of code.
  const syntax::SourceRange last =
      tokens_.empty() ? syntax::SourceRange{1, 0, 1, 0} : tokens_.back().range;
  tokens_.insert(tokens_.end(), indents_.size() - 1, {kDedent, rest(), last});
  tokens_.push_back({kEnd, rest(), last});
  return std::move(tokens_);
}

absl::Status Tokenizer::ScanNext() {
  if (at_logical_line_start_) return ScanIndentation();
  if (In(Scope::Type::kFString) || In(Scope::Type::kFormatSpec)) {
    return ScanFStringText();
  }
  return ScanCode();
}

absl::Status Tokenizer::ScanIndentation() {
  constexpr size_t kTabWidth = 8;
  Indent indent;
  // An indented backslash fixes the indentation of the line that it continues.
  size_t continued = 0;
  while (true) {
    if (text_[at_] == ' ') {
      indent = {indent.wide + 1, indent.narrow + 1};
    } else if (text_[at_] == '\t') {
      indent = {(indent.wide / kTabWidth + 1) * kTabWidth, indent.narrow + 1};
    } else if (text_[at_] == '\f') {
      indent = {};
    } else if (text_[at_] == '\\') {
      if (continued == 0) continued = indent.wide;
      WICK_RETURN_IF_ERROR(ScanContinuation());
      continue;
    } else {
      break;
    }
    ++at_;
  }
  if (text_[at_] == '#' || text_[at_] == '\n') {
    at_ = text_.find('\n', at_);
    SkipNewline();
    return absl::OkStatus();
  }
  at_logical_line_start_ = false;
  return ChangeIndent(continued > 0 ? Indent{continued, continued} : indent);
}

absl::Status Tokenizer::ChangeIndent(const Indent& indent) {
  constexpr std::string_view kMixed =
      "inconsistent use of tabs and spaces in indentation";
  StartToken();
  if (indent.wide > indents_.back().wide) {
    if (indent.narrow <= indents_.back().narrow) return Error(kMixed);
    if (indents_.size() > kMaxIndents) {
      return Error(
          absl::StrCat("more than ", kMaxIndents, " levels of indentation"));
    }
    indents_.push_back(indent);
    Emit(kIndent);
  }
  while (indent.wide < indents_.back().wide) {
    indents_.pop_back();
    Emit(kDedent);
  }
  if (indent.wide != indents_.back().wide) {
    return Error("unindent does not match any outer indentation level");
  }
  if (indent.narrow != indents_.back().narrow) return Error(kMixed);
  return absl::OkStatus();
}

absl::Status Tokenizer::ScanContinuation() {
  if (text_[at_ + 1] != '\n') {
    return Error("unexpected character after a line continuation");
  }
  if (at_ + 2 == text_.size()) {
    return Error("the file ends after a line continuation");
  }
  ++at_;
  SkipNewline();
  return absl::OkStatus();
}

absl::Status Tokenizer::ScanCode() {
  while (text_[at_] == ' ' || text_[at_] == '\t' || text_[at_] == '\f') ++at_;
  if (text_[at_] == '#') at_ = text_.find('\n', at_);
  StartToken();
  const char c = text_[at_];
  if (absl::ascii_isalpha(c) || c == '_' || c == '"' || c == '\'' ||
      !absl::ascii_isascii(c)) {
    const std::optional<Quoting> quoting = ScanOpeningQuote(rest());
    return quoting ? ScanString(*quoting) : ScanWord();
  }
  if (c == '\n') {
    if (scopes_.empty()) {
      Emit(kNewline);
      at_logical_line_start_ = true;
    }
    SkipNewline();
    return absl::OkStatus();
  }
  if (absl::ascii_isdigit(c == '.' ? text_[at_ + 1] : c)) {
    const Number number = ScanNumber(rest());
    if (!number.error.empty()) return Error(number.error);
    Emit(number.kind, number.length);
    return absl::OkStatus();
  }
  return c == '\\' ? ScanContinuation() : ScanPunctuation();
}

absl::Status Tokenizer::ScanWord() {
  while (absl::ascii_isalnum(text_[at_]) || text_[at_] == '_') ++at_;
  if (!absl::ascii_isascii(text_[at_])) {
    at_ = start_ + IdentifierLength(text_.substr(start_));
    if (!absl::ascii_isascii(text_[at_])) return InvalidCharacter();
  }
  Emit(KeywordOrName(text_.substr(start_, at_ - start_)));
  return absl::OkStatus();
}

absl::Status Tokenizer::ScanPunctuation() {
  // Before the longest match: in f"{x:=5}" the colon starts the format spec.
  if (text_[at_] == ':' && In(Scope::Type::kField)) {
    scopes_.back().type = Scope::Type::kFormatSpec;
    Emit(kColon, 1);
    return absl::OkStatus();
  }
  const std::optional<TokenKind> kind = LeadingPunctuation(rest());
  if (!kind) return InvalidCharacter();
  const size_t length = Spelling(*kind).size();
  if (AsBinaryOperator(*kind) && text_[at_ + length] == '=') {
    Emit(kAugmentedAssign, length + 1);
    return absl::OkStatus();
  }
  if (kind == kLeftParen || kind == kLeftBracket || kind == kLeftBrace) {
    WICK_RETURN_IF_ERROR(Open(Scope::Type::kBracket, {}));
  }
  if (kind == kRightParen || kind == kRightBracket || kind == kRightBrace) {
    WICK_RETURN_IF_ERROR(CloseBracket(text_[at_]));
  }
  Emit(*kind, length);
  return absl::OkStatus();
}

absl::Status Tokenizer::CloseBracket(char closer) {
  if (scopes_.empty()) {
    return Error(absl::StrCat("unmatched '", text_.substr(at_, 1), "'"));
  }
  const std::string_view opener = text_.substr(scopes_.back().offset, 1);
  if (closer != (opener == "(" ? ')' : opener == "[" ? ']' : '}')) {
    return Error(absl::StrCat("'", text_.substr(at_, 1), "' does not close '",
                              opener, "'"));
  }
  scopes_.pop_back();
  return absl::OkStatus();
}

absl::Status Tokenizer::ScanString(const Quoting& quoting) {
  if (quoting.formatted) {
    WICK_RETURN_IF_ERROR(Open(Scope::Type::kFString, quoting));
    Emit(kFStringStart, quoting.length);
    return absl::OkStatus();
  }
  at_ += quoting.length;
  while (true) {
    if (at_ == text_.size() ||
        (text_[at_] == '\n' && quoting.quote.size() == 1)) {
      // In f"{x" the last quote seems to open a string.
      if (In(Scope::Type::kField) &&
          scopes_.back().quoting.quote == quoting.quote) {
        return NeverClosed(scopes_.back());
      }
      return source_.ErrorAtOffset(start_, "unterminated string");
    }
    if (AtQuote(quoting)) break;
    WICK_RETURN_IF_ERROR(ScanStringCharacter(quoting));
  }
  Emit(quoting.bytes ? kBytes : kString, quoting.quote.size());
  return absl::OkStatus();
}

// Scans a run of text, and the brace or the quote that ends it.
absl::Status Tokenizer::ScanFStringText() {
  const Scope scope = scopes_.back();
  const Quoting& quoting = scope.quoting;
  const bool in_spec = scope.type == Scope::Type::kFormatSpec;
  StartToken();
  while (at_ < text_.size() && !AtQuote(quoting)) {
    const char c = text_[at_];
    if (c == '\n' && quoting.quote.size() == 1) break;
    if (c == '{' || c == '}') {
      if (in_spec || text_[at_ + 1] != c) break;
      at_ += 2;
    } else {
      WICK_RETURN_IF_ERROR(ScanStringCharacter(quoting));
    }
  }
  if (at_ == text_.size()) return NeverClosed(scope);
  if (at_ > start_) Emit(kFStringText);

  StartToken();
  if (text_[at_] == '{') {
    WICK_RETURN_IF_ERROR(Open(Scope::Type::kField, quoting));
    Emit(kLeftBrace, 1);
  } else if (text_[at_] == '}') {
    if (!in_spec) return Error("a single '}' is not allowed in an f-string");
    scopes_.pop_back();
    Emit(kRightBrace, 1);
  } else if (in_spec && text_[at_] == '\n') {
    scopes_.back().type = Scope::Type::kField;  // The spec ends with its line.
  } else if (!in_spec && AtQuote(quoting)) {
    scopes_.pop_back();
    Emit(kFStringEnd, quoting.quote.size());
  } else {
    return NeverClosed(scope);
  }
  return absl::OkStatus();
}

// Passes over one character of a string, or one escape.
absl::Status Tokenizer::ScanStringCharacter(const Quoting& quoting) {
  if (text_[at_] == '\\') {
    const size_t length =
        quoting.raw ? 1 : LongEscapeLength(rest(), quoting.bytes);
    if (length == 0) return Error("malformed escape");
    at_ += length;
    // A backslash hides a quote or a newline, even if raw, but not a brace.
    if (length > 1 || text_[at_] == '{' || text_[at_] == '}') {
      return absl::OkStatus();
    }
  }
  if (text_[at_] == '\n') {
    SkipNewline();
  } else if (absl::ascii_isascii(text_[at_])) {
    ++at_;
  } else {
    if (quoting.bytes) return Error("bytes can only hold ASCII characters");
    const size_t length = CharacterLength(rest());
    if (length == 0) return InvalidCharacter();
    at_ += length;
  }
  return absl::OkStatus();
}

absl::Status Tokenizer::Open(Scope::Type type, const Quoting& quoting) {
  if (scopes_.size() == kMaxBrackets) {
    return Error(absl::StrCat("more than ", kMaxBrackets, " nested brackets"));
  }
  scopes_.push_back({type, at_, quoting});
  return absl::OkStatus();
}

absl::Status Tokenizer::NeverClosed(const Scope& scope) const {
  if (scope.type == Scope::Type::kFString) {
    return source_.ErrorAtOffset(scope.offset, "unterminated f-string");
  }
  return source_.ErrorAtOffset(
      scope.offset,
      absl::StrCat("'", text_.substr(scope.offset, 1), "' is never closed"));
}

absl::Status Tokenizer::InvalidCharacter() const {
  const size_t length = CharacterLength(rest());
  if (length == 0) {
    return Error("this byte is not valid UTF-8; declare the file's encoding");
  }
  return Error(absl::StrCat("invalid character '",
                            absl::Utf8SafeCHexEscape(rest().substr(0, length)),
                            "'"));
}

}  // namespace

absl::StatusOr<std::vector<Token>> Tokenize(const Source& source) {
  return Tokenizer(source).Run();
}

}  // namespace wick::parser
