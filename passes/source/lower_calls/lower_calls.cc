#include "passes/source/lower_calls/lower_calls.h"

#include <algorithm>

#include "passes/manager/registry.h"
#include "passes/source/builder.h"
#include "passes/source/functions.h"

namespace wick {

using namespace source;
using namespace syntax;

namespace {

// Null counts, as a slice's missing part.
bool IsFixedIndex(const Expr* index) {
  if (index == nullptr || index->Is<Constant>()) return true;
  if (const auto* unary = index->As<UnaryOp>()) {
    return unary->operand->Is<Constant>();
  }
  if (const auto* slice = index->As<Slice>()) {
    return IsFixedIndex(slice->lower) && IsFixedIndex(slice->upper) &&
           IsFixedIndex(slice->step);
  }
  const auto* tuple = index->As<Tuple>();
  return tuple != nullptr && std::ranges::all_of(tuple->elts, IsFixedIndex);
}

// CPython puts a call in a chain of methods on the line of the method's name.
void StartAtMethod(Call& call) {
  const auto* method = call.func->As<Attribute>();
  if (method == nullptr || method->range.line == method->range.end_line ||
      std::ranges::any_of(call.args, &Expr::Is<Starred>) ||
      std::ranges::any_of(call.keywords, &std::string::empty, &Keyword::arg)) {
    return;
  }
  call.range.line = method->range.end_line;
  call.range.column = std::max(
      0, method->range.end_column - static_cast<int>(method->attr.size()));
}

Expr* Lower(Builder& builder, Call& call) {
  const auto* name = call.func->As<Name>();
  if ((name != nullptr && name->id == "super") || call.func->Is<Lambda>() ||
      !builder.OperatorCalledBy(call).empty() ||
      builder.OperatorCalledBy(*call.func) == "callee") {
    return nullptr;
  }
  StartAtMethod(call);
  call.func = builder.CallOperator(call.range, "callee", {call.func});
  return &call;
}

Expr* Lower(Builder& builder, Subscript& item) {
  if (item.ctx != Context::kLoad || IsFixedIndex(item.slice) ||
      builder.OperatorCalledBy(*item.value) == "indexable") {
    return nullptr;
  }
  item.value = builder.CallOperator(item.range, "indexable", {item.value});
  return &item;
}

}  // namespace

absl::StatusOr<bool> LowerCalls(Tree& tree) {
  Builder builder(tree);
  return RewriteExpressions(builder, *tree.root, [&](Expr& expr) -> Expr* {
    if (auto* call = expr.As<Call>()) return Lower(builder, *call);
    if (auto* item = expr.As<Subscript>()) return Lower(builder, *item);
    return nullptr;
  });
}

WICK_REGISTER_SOURCE_PASS("lower_calls", LowerCalls,
                          "Lets the operators see what is called or indexed.");

}  // namespace wick
