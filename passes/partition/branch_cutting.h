#ifndef WICK_PASSES_PARTITION_BRANCH_CUTTING_H_
#define WICK_PASSES_PARTITION_BRANCH_CUTTING_H_

#include "ir/graph.h"
#include "passes/partition/assignment.h"

namespace wick::partitioning {

// Replaces each `if` that spans pieces with one for each, on its condition.
//
//   %y = if %c {                %h = if %c { %a = call @f(%x)  yield %a }
//     %a = call @f(%x)     =>        else  { yield placeholder }
//     %b = call @g(%a)          %y = if %c { %b = call @g(%h)  yield %b }
//     yield %b                       else  { yield %x }
//   } else { yield %x }
//
// Values of one kind that the two sides hand on share a result. Weights move to
// the function's body, since any piece can read them anew.
void CutBranches(ir::Function& function, Assignment& assignment);

}  // namespace wick::partitioning

#endif  // WICK_PASSES_PARTITION_BRANCH_CUTTING_H_
