#include "passes/source/lower_continue/lower_continue.h"

#include <string>

#include "ir/syntax/jumps.h"
#include "passes/manager/registry.h"
#include "passes/source/builder.h"
#include "passes/source/functions.h"
#include "passes/source/jump_lowering.h"

namespace wick {

using namespace source;
using namespace syntax;

namespace {

Block* BodyOfLoop(Stmt& statement) {
  if (auto* loop = statement.As<While>()) return &loop->body;
  if (auto* loop = statement.As<For>()) return &loop->body;
  return nullptr;
}

bool Lower(Builder& builder, Stmt& loop, Block& out) {
  Block* body = BodyOfLoop(loop);
  if (body == nullptr || !JumpsOf(*body).continues || JumpsInFinally(*body)) {
    return false;
  }
  const std::string flag =
      JumpLowering(builder, Kind::kContinue).Run(*body, false);
  if (!flag.empty()) {
    body->insert(body->begin(), builder.SetFlag(loop.range, flag, false));
  }
  out.push_back(&loop);
  return true;
}

}  // namespace

absl::StatusOr<bool> LowerContinue(Tree& tree) {
  Builder builder(tree);
  bool changed = false;
  for (FunctionFields* function : RewritableFunctions(*tree.root)) {
    if (RewriteStatements(function->body, [&](Stmt& statement, Block& out) {
          return Lower(builder, statement, out);
        })) {
      HoistDeclarations(builder, *function);
      changed = true;
    }
  }
  return changed;
}

WICK_REGISTER_SOURCE_PASS("lower_continue", LowerContinue,
                          "Removes `continue`.");

}  // namespace wick
