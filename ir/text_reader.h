#ifndef WICK_IR_TEXT_READER_H_
#define WICK_IR_TEXT_READER_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ir/operand.h"
#include "ir/tree.h"
#include "ir/type.h"

namespace wick::ir {

// Reads the tokens and the small phrases of the text form. The first error is
// kept; after it the text seems to have ended, so that callers need not check
// each step.
class TextReader {
 public:
  explicit TextReader(std::string_view text);

  const absl::Status& status() const { return status_; }
  // Reports `message` at the token that comes next.
  void Fail(std::string_view message);

  bool AtEnd() const { return token_.empty(); }
  std::string_view Peek() const { return token_; }
  bool PeekStartsWith(char c) const { return token_.starts_with(c); }
  std::string_view Take();
  bool Accept(std::string_view token);
  void Expect(std::string_view token);
  // Reads items with commas between them, and the token `close` after them.
  void ReadUntil(std::string_view close, absl::FunctionRef<void()> read_item);

  std::string ReadString();
  int64_t ReadInt();
  DType ReadDType();
  Type ReadType();
  Tree ReadTree();
  Operand ReadConstant();
  // `read_value` is called where the next token is a value's name.
  Operand ReadOperand(absl::FunctionRef<Operand()> read_value);

  // Counts one level of recursion while it lives, and fails past the limit.
  class Nesting {
   public:
    explicit Nesting(TextReader& reader);
    ~Nesting() { --reader_.depth_; }

   private:
    TextReader& reader_;
  };

 private:
  void Advance();
  void FailExpecting(std::string_view what);
  Operand ReadNumber();
  SizeExpr ReadSize();
  SizeExpr ReadSizeProduct();
  SizeExpr ReadSizeFactor();

  std::string_view text_;
  std::string_view token_;
  size_t position_ = 0;  // Where `token_` begins.
  int depth_ = 0;
  absl::Status status_;
};

}  // namespace wick::ir

#endif  // WICK_IR_TEXT_READER_H_
