#ifndef WICK_PASSES_SOURCE_JUMP_LOWERING_H_
#define WICK_PASSES_SOURCE_JUMP_LOWERING_H_

#include <string>

#include "ir/syntax/tree.h"
#include "passes/source/builder.h"

namespace wick::source {

// Whether a `finally` in the block holds a jump, which may cancel another.
bool JumpsInFinally(const syntax::Block& block);

// The test of an `if test: break` that ends the block, or null.
syntax::Expr* TrailingBreakTest(const syntax::Block& block);

// Removes one kind of jump from a function's or a loop's body, so that control
// always reaches its end. What the jump would have skipped moves to the other
// side of an `if`, or else goes under a test of a flag.
class JumpLowering {
 public:
  // `kind` is kReturn, kBreak or kContinue. A `return` assigns to `result`.
  JumpLowering(Builder& builder, syntax::Kind kind, std::string result = "");

  // With `is_tested_after`, the flag is right at the end of `body` too. Returns
  // the flag, which the caller must clear beforehand, or "" if none is needed.
  std::string Run(syntax::Block& body, bool is_tested_after);

  // `if not flag: block`
  syntax::Stmt* Unless(const std::string& flag, syntax::Block block);
  // `if flag: break` at the end, or `not flag` first in the test.
  void BreakOn(const std::string& flag, const syntax::Stmt& loop,
               syntax::Block& body);
  void StopOn(const std::string& flag, syntax::While& loop);

 private:
  // What surrounds a block.
  struct Place {
    std::string* flag;           // Named on first use.
    bool is_tested = false;      // Whether later code tests the flag.
    bool may_be_caught = false;  // Whether an exception may be handled.
    int depth = 0;

    Place Nested(bool is_tested_too = false) const {
      return {flag, is_tested || is_tested_too, may_be_caught, depth + 1};
    }
  };

  bool Jumps(const auto& code) const;
  const std::string& Flag(const Place& place);
  void Lower(syntax::Block& block, const Place& place);
  void LowerChunk(syntax::Block& block, const Place& place);
  void LowerStatement(syntax::Stmt& statement, const Place& place,
                      syntax::Block& out);
  void LowerCancellable(syntax::Stmt& statement, const Place& place,
                        syntax::Block& out);
  void LowerParts(syntax::Stmt& statement, const Place& place);
  void LowerTry(syntax::TryFields& node, const Place& place);
  void LowerWith(syntax::WithFields& node, const Place& place);
  void LowerLoop(auto& loop, const Place& place);

  Builder& builder_;
  syntax::Kind kind_;
  std::string result_;
};

}  // namespace wick::source

#endif  // WICK_PASSES_SOURCE_JUMP_LOWERING_H_
