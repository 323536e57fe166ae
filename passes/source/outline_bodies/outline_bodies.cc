#include "passes/source/outline_bodies/outline_bodies.h"

#include <string>
#include <vector>

#include "ir/syntax/jumps.h"
#include "passes/manager/registry.h"
#include "passes/source/builder.h"
#include "passes/source/functions.h"
#include "passes/source/thunks.h"

namespace wick {

using namespace source;
using namespace syntax;

namespace {

bool IsOutlined(const Builder& builder, const Block& body) {
  const auto* exit = body.back()->As<Return>();
  return exit != nullptr && exit->value != nullptr &&
         builder.OperatorCalledBy(*exit->value) == "function";
}

void Outline(Builder& builder, FunctionFields& function) {
  Block& body = function.body;
  const SourceRange range = function.range;
  const std::string name = builder.FreshName("body");
  const std::vector<std::string> parameters = ParameterNames(*function.args);
  const auto first = body.begin() + (HasDocstring(body) ? 1 : 0);
  Stmt* def = builder.Def(range, name, parameters, Block(first, body.end()));
  body.erase(first, body.end());
  Call* call =
      builder.CallOperator(range, "function", {builder.Load(range, name)});
  for (const std::string& parameter : parameters) {
    call->args.push_back(builder.Load(range, parameter));
  }
  body.insert(body.end(), {def, builder.New<Return>(range, call)});
}

}  // namespace

absl::StatusOr<bool> OutlineBodies(Tree& tree) {
  Builder builder(tree);
  const Thunks thunks(builder, *tree.root);
  bool changed = false;
  for (FunctionFields* function : RewritableFunctions(*tree.root)) {
    if (function->Is<AsyncFunctionDef>() || function->body.empty() ||
        thunks.statements.contains(function->name) ||
        thunks.bodies.contains(function->name) ||
        IsOutlined(builder, function->body) ||
        JumpsOf(function->body).suspends) {
      continue;
    }
    Outline(builder, *function);
    changed = true;
  }
  if (changed) SpellOutSuper(builder);
  return changed;
}

WICK_REGISTER_SOURCE_PASS("outline_bodies", OutlineBodies,
                          "Hands each function's body to the operators.");

}  // namespace wick
