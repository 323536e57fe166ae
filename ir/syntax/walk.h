#ifndef WICK_IR_SYNTAX_WALK_H_
#define WICK_IR_SYNTAX_WALK_H_

#include <type_traits>

#include "absl/base/optimization.h"
#include "absl/functional/function_ref.h"
#include "ir/syntax/tree.h"

namespace wick::syntax {

// Returns `visitor(node)`, with `node` cast to its own type. Constness is kept.
template <typename Base, typename Visitor>
decltype(auto) Dispatch(Base& node, Visitor&& visitor) {
  constexpr bool kConst = std::is_const_v<Base>;
  std::conditional_t<kConst, const Node, Node>& base = node;
  // NOLINTBEGIN(bugprone-macro-parentheses): `Type` is a type.
#define WICK_SYNTAX_CASE(Type) \
  case Kind::k##Type:          \
    return visitor(            \
        static_cast<std::conditional_t<kConst, const Type, Type>&>(base));
  // NOLINTEND(bugprone-macro-parentheses)
  switch (base.kind) { WICK_SYNTAX_NODES(WICK_SYNTAX_CASE) }
#undef WICK_SYNTAX_CASE
  ABSL_UNREACHABLE();
}

// Calls `visit` on each direct child in the order of the fields, which is not
// always the order of evaluation. `visit` must not resize the lists of `node`.
void ForEachChild(const Node& node, absl::FunctionRef<void(Node&)> visit);

// Offers each expression and each block directly under `node` for replacement:
// `on_expr` returns the expression to keep there, and `on_block` edits the
// block in place. Null expressions are skipped; empty blocks are not.
//
// It looks through the parts of `node` that cannot stand alone, such as
// parameters, keywords, handlers, patterns and the fields of an f-string. To go
// deeper, the callbacks call RewriteChildren themselves.
void RewriteChildren(Node& node, absl::FunctionRef<Expr*(Expr&)> on_expr,
                     absl::FunctionRef<void(Block&)> on_block);

}  // namespace wick::syntax

#endif  // WICK_IR_SYNTAX_WALK_H_
