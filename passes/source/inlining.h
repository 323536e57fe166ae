#ifndef WICK_PASSES_SOURCE_INLINING_H_
#define WICK_PASSES_SOURCE_INLINING_H_

#include <set>

#include "ir/syntax/tree.h"
#include "passes/source/builder.h"

namespace wick::source {

// Undoes OutlineStatements in a function's body, and returns the statements
// that it has put back. A call that has been edited into another form stays.
std::set<const syntax::Stmt*> InlineStatements(Builder& builder,
                                               syntax::Block& body);

}  // namespace wick::source

#endif  // WICK_PASSES_SOURCE_INLINING_H_
