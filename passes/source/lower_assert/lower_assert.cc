#include "passes/source/lower_assert/lower_assert.h"

#include <vector>

#include "passes/manager/registry.h"
#include "passes/source/builder.h"
#include "passes/source/functions.h"

namespace wick {

using namespace source;
using namespace syntax;

namespace {

Stmt* AsBranch(Builder& builder, const Assert& check) {
  const SourceRange range = check.range;
  auto* error = builder.New<Call>(range, builder.Load(range, "AssertionError"));
  if (check.msg != nullptr) error->args = {check.msg};
  Stmt* raise =
      builder.New<Raise>(range, builder.CallOperator(range, "raised", {error}));
  Stmt* branch = builder.New<If>(range, builder.Not(check.test), Block{raise});
  return builder.New<If>(range, builder.Load(range, "__debug__"),
                         Block{branch});
}

}  // namespace

absl::StatusOr<bool> LowerAssert(Tree& tree) {
  Builder builder(tree);
  bool changed = false;
  for (FunctionFields* function : RewritableFunctions(*tree.root)) {
    changed |=
        RewriteStatements(function->body, [&](Stmt& statement, Block& out) {
          const auto* check = statement.As<Assert>();
          if (check != nullptr && !builder.IsShadowed("AssertionError")) {
            out.push_back(AsBranch(builder, *check));
            return true;
          }
          auto* raise = statement.As<Raise>();
          if (raise == nullptr || raise->exc == nullptr ||
              builder.OperatorCalledBy(*raise->exc) == "raised") {
            return false;
          }
          raise->exc =
              builder.CallOperator(raise->range, "raised", {raise->exc});
          out.push_back(raise);
          return true;
        });
  }
  return changed;
}

WICK_REGISTER_SOURCE_PASS(
    "lower_assert", LowerAssert,
    "Turns `assert` into `if`, and marks what is raised.");

}  // namespace wick
