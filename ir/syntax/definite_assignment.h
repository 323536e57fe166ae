#ifndef WICK_IR_SYNTAX_DEFINITE_ASSIGNMENT_H_
#define WICK_IR_SYNTAX_DEFINITE_ASSIGNMENT_H_

#include "absl/container/node_hash_map.h"
#include "ir/syntax/scopes.h"
#include "ir/syntax/tree.h"

namespace wick::syntax {

// Which local variables of a function are bound on every path to a point. Where
// no path leads, that is all of them.
//
// The queries take the function's own statements, at any depth. The answers
// describe the function as it was when it was analysed.
class DefiniteAssignment {
 public:
  explicit DefiniteAssignment(const FunctionFields& function);

  const NameSet& Before(const Stmt& statement) const;
  const NameSet& After(const Stmt& statement) const;  // If it falls through.

 private:
  class Solver;
  struct Entry {
    NameSet before;
    NameSet after;
  };

  absl::node_hash_map<const Stmt*, Entry> entries_;
};

}  // namespace wick::syntax

#endif  // WICK_IR_SYNTAX_DEFINITE_ASSIGNMENT_H_
