#include "passes/source/lower_loops/lower_loops.h"

#include "passes/manager/registry.h"
#include "passes/source/outlining.h"

namespace wick {

using namespace source;
using namespace syntax;

absl::StatusOr<bool> LowerLoops(Tree& tree) {
  return OutlineStatements(tree, [](const Stmt& statement) {
    return statement.Is<While>() || statement.Is<For>();
  });
}

WICK_REGISTER_SOURCE_PASS("lower_loops", LowerLoops,
                          "Turns `while` and `for` into calls.");

}  // namespace wick
