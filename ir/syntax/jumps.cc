#include "ir/syntax/jumps.h"

#include <algorithm>
#include <type_traits>

#include "ir/syntax/walk.h"

namespace wick::syntax {
namespace {

void Find(const Node& node, bool in_loop, Jumps& jumps) {
  const auto find_in = [&](const auto& nodes, bool inside) {
    for (const Node* child : nodes) Find(*child, inside, jumps);
  };
  jumps.returns |= node.Is<Return>();
  jumps.breaks |= node.Is<Break>() && !in_loop;
  jumps.continues |= node.Is<Continue>() && !in_loop;
  jumps.suspends |= node.Is<Yield>() || node.Is<YieldFrom>() ||
                    node.Is<Await>() || node.Is<AsyncFor>() ||
                    node.Is<AsyncWith>();
  if (const auto* clause = node.As<Comprehension>()) {
    jumps.suspends |= clause->is_async;
  }
  Dispatch(node, [&]<typename T>(const T& typed) {
    if constexpr (std::is_base_of_v<FunctionFields, T>) {
      find_in(typed.decorator_list, in_loop);
      Find(*typed.args, in_loop, jumps);
    } else if constexpr (std::is_same_v<T, Lambda>) {
      Find(*typed.args, in_loop, jumps);
    } else if constexpr (std::is_base_of_v<ForFields, T>) {
      Find(*typed.target, in_loop, jumps);
      Find(*typed.iter, in_loop, jumps);
      find_in(typed.body, true);
      find_in(typed.orelse, in_loop);
    } else if constexpr (std::is_same_v<T, While>) {
      Find(*typed.test, in_loop, jumps);
      find_in(typed.body, true);
      find_in(typed.orelse, in_loop);
    } else {
      ForEachChild(node,
                   [&](const Node& child) { Find(child, in_loop, jumps); });
    }
  });
}

bool MatchesAnything(const Pattern& pattern) {
  if (const auto* capture = pattern.As<MatchAs>()) {
    return capture->pattern == nullptr || MatchesAnything(*capture->pattern);
  }
  const auto* choice = pattern.As<MatchOr>();
  return choice != nullptr && MatchesAnything(*choice->patterns.back());
}

bool AnyCanFallThrough(const auto& clauses) {
  return std::ranges::any_of(
      clauses, [](const auto* clause) { return CanFallThrough(clause->body); });
}

}  // namespace

Jumps JumpsOf(const Node& node) {
  Jumps jumps;
  Find(node, /*in_loop=*/false, jumps);
  return jumps;
}

Jumps JumpsOf(const Block& block) {
  Jumps jumps;
  for (const Stmt* statement : block) Find(*statement, false, jumps);
  return jumps;
}

bool CanFallThrough(const Stmt& statement) {
  return Dispatch(statement, []<typename T>(const T& node) {
    if constexpr (std::is_same_v<T, If>) {
      return CanFallThrough(node.body) || CanFallThrough(node.orelse);
    } else if constexpr (std::is_same_v<T, While>) {
      return JumpsOf(node.body).breaks ||
             (ConstantTruth(*node.test) != true && CanFallThrough(node.orelse));
    } else if constexpr (std::is_base_of_v<ForFields, T>) {
      return CanFallThrough(node.orelse) || JumpsOf(node.body).breaks;
    } else if constexpr (std::is_base_of_v<TryFields, T>) {
      return CanFallThrough(node.finalbody) &&
             ((CanFallThrough(node.body) && CanFallThrough(node.orelse)) ||
              AnyCanFallThrough(node.handlers));
    } else if constexpr (std::is_same_v<T, Match>) {
      return !IsIrrefutable(*node.cases.back()) ||
             AnyCanFallThrough(node.cases);
    } else {
      return !std::is_same_v<T, Return> && !std::is_same_v<T, Raise> &&
             !std::is_same_v<T, Break> && !std::is_same_v<T, Continue>;
    }
  });
}

bool CanFallThrough(const Block& block) {
  return std::ranges::all_of(
      block, [](const Stmt* statement) { return CanFallThrough(*statement); });
}

std::optional<bool> ConstantTruth(const Expr& test) {
  const auto* constant = test.As<Constant>();
  if (constant == nullptr) return std::nullopt;
  if (constant->type == ConstantKind::kTrue || constant->spelling == "1") {
    return true;
  }
  if (constant->type == ConstantKind::kFalse ||
      constant->type == ConstantKind::kNone || constant->spelling == "0") {
    return false;
  }
  return std::nullopt;
}

bool IsIrrefutable(const MatchCase& match_case) {
  return match_case.guard == nullptr && MatchesAnything(*match_case.pattern);
}

}  // namespace wick::syntax
