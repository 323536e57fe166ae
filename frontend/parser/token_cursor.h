#ifndef WICK_FRONTEND_PARSER_TOKEN_CURSOR_H_
#define WICK_FRONTEND_PARSER_TOKEN_CURSOR_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "frontend/parser/token.h"
#include "ir/syntax/node.h"

namespace wick::parser {

// The error for source that is past kMaxDepth.
std::string TooDeepMessage();

// A position in a list of tokens that ends with kEnd.
//
// The first failure is recorded and moves the cursor to kEnd for good. So a
// rule need not check its parts: every loop ends there, and the tree that was
// built meanwhile is thrown away.
class TokenCursor {
 public:
  struct Failure {
    syntax::SourceRange range;
    std::string what;
  };

  explicit TokenCursor(std::span<const Token> tokens)
      : next_(tokens.data()), end_(&tokens.back()) {}

  const std::optional<Failure>& failure() const { return failure_; }

 protected:
  // Counts a level of recursion while it lives, and fails past kMaxDepth.
  class Nesting {
   public:
    explicit Nesting(TokenCursor& cursor);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --cursor_.depth_; }

   private:
    TokenCursor& cursor_;
  };

  const Token& next() const { return *next_; }
  bool At(TokenKind kind) const { return next_->kind == kind; }
  bool At(TokenKind first, TokenKind second) const {
    return At(first) && next_ != end_ && next_[1].kind == second;
  }
  bool AtSoftKeyword(std::string_view word) const {
    return At(TokenKind::kName) && next_->text == word;
  }
  bool LineEndsWithColon() const;

  const Token& Take() { return next_ == end_ ? *next_ : *next_++; }
  bool Accept(TokenKind kind) {
    if (!At(kind)) return false;
    Take();
    return true;
  }
  void Expect(TokenKind kind) {
    if (!Accept(kind)) FailExpecting(kind);
  }
  // Takes a name, and returns it normalized.
  std::string ExpectName();

  // Goes back to `token`, and forgets any failure.
  void Rewind(const Token& token);

  // From `first` to the last token taken, other than line ends and dedents.
  syntax::SourceRange RangeFrom(const Token& first) const;

  void Fail(const syntax::SourceRange& range, std::string_view what);
  void FailExpecting(std::string_view what);
  void FailExpecting(TokenKind kind);

 private:
  const Token* next_;
  const Token* end_;
  int depth_ = 0;
  std::optional<Failure> failure_;
};

}  // namespace wick::parser

#endif  // WICK_FRONTEND_PARSER_TOKEN_CURSOR_H_
