#ifndef WICK_PASSES_GRAPH_REMOVE_ASSERTS_REMOVE_ASSERTS_H_
#define WICK_PASSES_GRAPH_REMOVE_ASSERTS_REMOVE_ASSERTS_H_

#include "absl/status/statusor.h"
#include "ir/program.h"

namespace wick {

// Removes the model's asserts and raises that test the numbers in tensors. The
// program then goes on as if each test had passed.
//
//   if %any_nan { raise "ValueError" } else { rest }  =>  rest
//
// Guards stay, and so do tests of sizes and of other ints and arguments: types
// and later nodes may rely on those. The tests' own nodes are left for `dce`.
absl::StatusOr<bool> RemoveAsserts(ir::Program& program);

}  // namespace wick

#endif  // WICK_PASSES_GRAPH_REMOVE_ASSERTS_REMOVE_ASSERTS_H_
