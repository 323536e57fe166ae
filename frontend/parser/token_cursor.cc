#include "frontend/parser/token_cursor.h"

#include "absl/strings/str_cat.h"
#include "frontend/parser/limits.h"
#include "frontend/parser/unicode.h"

namespace wick::parser {
namespace {

using enum TokenKind;

std::string Describe(TokenKind kind) {
  return kind < kFalse ? std::string(Spelling(kind))
                       : absl::StrCat("'", Spelling(kind), "'");
}

std::string Describe(const Token& token) {
  if (token.kind != kName && token.kind != kAugmentedAssign) {
    return Describe(token.kind);
  }
  return absl::StrCat("'", token.text, "'");
}

}  // namespace

std::string TooDeepMessage() {
  return absl::StrCat("the code nests more than ", kMaxDepth, " levels deep");
}

TokenCursor::Nesting::Nesting(TokenCursor& cursor) : cursor_(cursor) {
  if (++cursor.depth_ > kMaxDepth) {
    cursor.Fail(cursor.next().range, TooDeepMessage());
  }
}

bool TokenCursor::LineEndsWithColon() const {
  const Token* last = next_;
  while (last != end_ && last[1].kind != kNewline) ++last;
  return last->kind == kColon;
}

std::string TokenCursor::ExpectName() {
  if (At(kName)) return NormalizeIdentifier(Take().text);
  FailExpecting(kName);
  return "";
}

void TokenCursor::Rewind(const Token& token) {
  next_ = &token;
  failure_.reset();
}

syntax::SourceRange TokenCursor::RangeFrom(const Token& first) const {
  if (next_ == &first) {
    const syntax::SourceRange& at = first.range;
    return {at.line, at.column, at.line, at.column};
  }
  const Token* last = next_ - 1;
  while (last != &first && (last->kind == kNewline || last->kind == kDedent)) {
    --last;
  }
  return {first.range.line, first.range.column, last->range.end_line,
          last->range.end_column};
}

void TokenCursor::Fail(const syntax::SourceRange& range,
                       std::string_view what) {
  if (!failure_) failure_ = Failure{range, std::string(what)};
  next_ = end_;
}

void TokenCursor::FailExpecting(std::string_view what) {
  Fail(next_->range,
       absl::StrCat("expected ", what, ", but found ", Describe(*next_)));
}

void TokenCursor::FailExpecting(TokenKind kind) {
  FailExpecting(Describe(kind));
}

}  // namespace wick::parser
