#include "passes/source/lower_if/lower_if.h"

#include "ir/syntax/jumps.h"
#include "passes/manager/registry.h"
#include "passes/source/builder.h"
#include "passes/source/functions.h"
#include "passes/source/outlining.h"
#include "passes/source/thunks.h"

namespace wick {

using namespace source;
using namespace syntax;

namespace {

// The compiler settles the others.
bool IsOpenBranch(const Stmt& statement) {
  const auto* branch = statement.As<If>();
  if (branch == nullptr) return false;
  const auto* name = branch->test->As<Name>();
  return name != nullptr ? name->id != "__debug__"
                         : !ConstantTruth(*branch->test).has_value();
}

Expr* LowerChoice(Builder& builder, const Expr& expr) {
  const auto* choice = expr.As<IfExp>();
  if (choice == nullptr || !CanBeThunk(*choice->body) ||
      !CanBeThunk(*choice->orelse)) {
    return nullptr;
  }
  return WithMovable(builder, choice->test, [&](Expr* test) {
    return builder.CallOperator(
        expr.range, "if_exp",
        {builder.Thunk(test), builder.Thunk(choice->body),
         builder.Thunk(choice->orelse)});
  });
}

}  // namespace

absl::StatusOr<bool> LowerIf(Tree& tree) {
  Builder builder(tree);
  const bool changed = RewriteExpressions(builder, *tree.root, [&](Expr& expr) {
    return LowerChoice(builder, expr);
  });
  return OutlineStatements(tree, IsOpenBranch) || changed;
}

WICK_REGISTER_SOURCE_PASS("lower_if", LowerIf,
                          "Turns `if` and conditional expressions into calls.");

}  // namespace wick
