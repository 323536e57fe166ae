#ifndef WICK_IR_EXPLAIN_H_
#define WICK_IR_EXPLAIN_H_

#include <string>

#include "ir/program.h"

namespace wick::ir {

// Lists a program's branches, loops, guards and raises as they nest, each with
// its source line and what to do about it. Equal entries from one line are
// given once, with a count.
std::string Explain(const Program& program);
// The same as an object, with the counts and the entries of each function.
std::string ExplainAsJson(const Program& program);

}  // namespace wick::ir

#endif  // WICK_IR_EXPLAIN_H_
