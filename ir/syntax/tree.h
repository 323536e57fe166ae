#ifndef WICK_IR_SYNTAX_TREE_H_
#define WICK_IR_SYNTAX_TREE_H_

#include "ir/syntax/arena.h"
#include "ir/syntax/expressions.h"
#include "ir/syntax/node.h"
#include "ir/syntax/patterns.h"
#include "ir/syntax/statements.h"

namespace wick::syntax {

// A module with the arena that owns its nodes. It does not refer to the source.
struct Tree {
  Arena arena;
  Module* root = nullptr;
};

}  // namespace wick::syntax

#endif  // WICK_IR_SYNTAX_TREE_H_
