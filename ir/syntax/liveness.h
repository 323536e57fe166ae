#ifndef WICK_IR_SYNTAX_LIVENESS_H_
#define WICK_IR_SYNTAX_LIVENESS_H_

#include "absl/container/node_hash_map.h"
#include "ir/syntax/scopes.h"
#include "ir/syntax/tree.h"

namespace wick::syntax {

// Which local variables of a function may still be read, or deleted, before
// they are next assigned. Any statement may raise, and a `with` may swallow the
// exception. A variable that a closure captures is live everywhere.
//
// The queries take the function's own statements, at any depth. The answers
// describe the function as it was when it was analysed.
class Liveness {
 public:
  explicit Liveness(const FunctionFields& function,
                    const RunAtOnce& at_once = {});

  const NameSet& Before(const Stmt& statement) const;
  // Where it falls through to, or where an exception from it is caught.
  const NameSet& After(const Stmt& statement) const;
  // When a loop is about to evaluate its test, or to take its next item.
  const NameSet& BetweenTurns(const Stmt& loop) const;

 private:
  class Solver;
  struct Entry {
    NameSet before;
    NameSet after;
    NameSet between_turns;
  };

  absl::node_hash_map<const Stmt*, Entry> entries_;
};

}  // namespace wick::syntax

#endif  // WICK_IR_SYNTAX_LIVENESS_H_
