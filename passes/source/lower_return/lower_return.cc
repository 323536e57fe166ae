#include "passes/source/lower_return/lower_return.h"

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

bool ReturnsEarly(const Block& body) {
  const bool ends_in_return = !body.empty() && body.back()->Is<Return>();
  return JumpsOf(Block(body.begin(), body.end() - (ends_in_return ? 1 : 0)))
      .returns;
}

void Lower(Builder& builder, FunctionFields& function) {
  HoistDeclarations(builder, function);
  Block& body = function.body;
  const SourceRange first = (*AfterPreamble(body))->range;
  const SourceRange last = body.back()->range;
  if (CanFallThrough(body)) body.push_back(builder.New<Return>(last));
  const std::string result = builder.FreshName("result");
  const std::string flag =
      JumpLowering(builder, Kind::kReturn, result).Run(body, false);
  if (!flag.empty()) {
    body.insert(AfterPreamble(body), builder.SetFlag(first, flag, false));
  }
  body.insert(AfterPreamble(body),
              builder.Assign(first, result, builder.Operator(first, "UNSET")));
  body.push_back(builder.New<Return>(last, builder.Load(last, result)));
}

}  // namespace

absl::StatusOr<bool> LowerReturn(Tree& tree) {
  Builder builder(tree);
  bool changed = false;
  for (FunctionFields* function : RewritableFunctions(*tree.root)) {
    const Block& body = function->body;
    // An asynchronous generator may not return a value.
    if (!ReturnsEarly(body) || JumpsInFinally(body) ||
        (function->Is<AsyncFunctionDef>() && JumpsOf(body).suspends)) {
      continue;
    }
    Lower(builder, *function);
    changed = true;
  }
  return changed;
}

WICK_REGISTER_SOURCE_PASS("lower_return", LowerReturn,
                          "Leaves each function one `return`, at its end.");

}  // namespace wick
