#ifndef WICK_RUNTIME_TREE_OBSTACLES_H_
#define WICK_RUNTIME_TREE_OBSTACLES_H_

#include "runtime/tree/layout.h"

namespace wick::tree {

// Finds, for each site and module, what would make a hook, a replacement or a
// call alone give something other than it does in eager.
void FindObstacles(Layout& layout);

}  // namespace wick::tree

#endif  // WICK_RUNTIME_TREE_OBSTACLES_H_
