#include "passes/source/lower_calls/lower_calls.h"

#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>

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

// Only these are known to take any number of arguments alike, and not to look
// at their caller.
bool SpreadsOneSequence(const Call& call) {
  const auto* name = call.func->As<Name>();
  const auto* member = call.func->As<Attribute>();
  const std::string_view called = name != nullptr     ? name->id
                                  : member != nullptr ? member->attr
                                                      : std::string_view();
  return (called == "zip" || called == "chain") && call.args.size() == 1 &&
         call.args[0]->Is<Starred>();
}

Expr* Lower(Builder& builder, Call& call) {
  if (SpreadsOneSequence(call)) {
    Call* spread = builder.CallOperator(
        call.range, "starred", {call.func, call.args[0]->As<Starred>()->value});
    spread->keywords = call.keywords;
    return spread;
  }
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

template <typename Display>
Expr* Lower(Builder& builder, Display& display) {
  const auto stars = std::ranges::count_if(display.elts, &Expr::Is<Starred>);
  // Each part of the sum nests one deeper.
  constexpr int kMostStars = 8;
  if (display.ctx != Context::kLoad || stars == 0 || stars > kMostStars)
    return nullptr;
  const ConstantKind is_tuple = Display::kKind == Kind::kTuple
                                    ? ConstantKind::kTrue
                                    : ConstantKind::kFalse;
  Expr* sum = nullptr;
  for (auto next = display.elts.begin(); next != display.elts.end();) {
    Expr* part = nullptr;
    if (auto* starred = (*next)->template As<Starred>()) {
      part = builder.CallOperator(
          display.range, "unpacked",
          {starred->value, builder.Literal(display.range, is_tuple)});
      ++next;
    } else {
      const auto end = std::find_if(next, display.elts.end(),
                                    std::mem_fn(&Expr::Is<Starred>));
      part = builder.New<Display>(display.range,
                                  std::vector(std::exchange(next, end), end));
    }
    sum =
        sum ? builder.New<BinOp>(display.range, sum, BinaryOperator::kAdd, part)
            : part;
  }
  return sum;
}

}  // namespace

absl::StatusOr<bool> LowerCalls(Tree& tree) {
  Builder builder(tree);
  return RewriteExpressions(builder, *tree.root, [&](Expr& expr) -> Expr* {
    if (auto* call = expr.As<Call>()) return Lower(builder, *call);
    if (auto* item = expr.As<Subscript>()) return Lower(builder, *item);
    if (auto* list = expr.As<List>()) return Lower(builder, *list);
    if (auto* tuple = expr.As<Tuple>()) return Lower(builder, *tuple);
    return nullptr;
  });
}

WICK_REGISTER_SOURCE_PASS("lower_calls", LowerCalls,
                          "Lets the operators see what is called or indexed.");

}  // namespace wick
