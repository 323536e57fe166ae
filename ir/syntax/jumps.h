#ifndef WICK_IR_SYNTAX_JUMPS_H_
#define WICK_IR_SYNTAX_JUMPS_H_

#include <optional>

#include "ir/syntax/tree.h"

// The ways in which control can leave a piece of code.
namespace wick::syntax {

// Those inside nested functions do not count, nor does a `break` or `continue`
// whose loop is part of the code.
struct Jumps {
  bool returns = false;
  bool breaks = false;
  bool continues = false;
  bool suspends = false;  // By `yield`, `await` or anything `async`.

  bool leaves() const { return returns || breaks || continues; }
};

Jumps JumpsOf(const Node& node);
Jumps JumpsOf(const Block& block);

// False if the code is sure to end in a jump or an exception, or never to end.
// A `with` may swallow an exception.
bool CanFallThrough(const Stmt& statement);
bool CanFallThrough(const Block& block);

// The truth of `True`, `False`, `None`, `0` and `1`.
std::optional<bool> ConstantTruth(const Expr& test);

// Whether the case is taken for any subject.
bool IsIrrefutable(const MatchCase& match_case);

}  // namespace wick::syntax

#endif  // WICK_IR_SYNTAX_JUMPS_H_
