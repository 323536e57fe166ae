#ifndef WICK_PASSES_GRAPH_REMOVE_REDUNDANT_GUARDS_REMOVE_REDUNDANT_GUARDS_H_
#define WICK_PASSES_GRAPH_REMOVE_REDUNDANT_GUARDS_REMOVE_REDUNDANT_GUARDS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Removes each guard that follows from the types, from the guards before it, or
// from the conditions of the regions around it.
//
//   guard %n_above_8 == true    =>    guard %n_above_8 == true
//   guard %n_above_1 == true
absl::StatusOr<bool> RemoveRedundantGuards(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_REMOVE_REDUNDANT_GUARDS_REMOVE_REDUNDANT_GUARDS_H_
