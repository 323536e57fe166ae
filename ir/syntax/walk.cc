#include "ir/syntax/walk.h"

#include <tuple>
#include <vector>

namespace wick::syntax {
namespace {

template <typename Visitor>
void ForEachField(Node& node, const Visitor& visitor) {
  Dispatch(node, [&](auto& typed) {
    std::apply([&](auto&... field) { (visitor(field), ...); }, typed.fields());
  });
}

struct ChildFinder {
  template <typename T>
  void operator()(T* child) const {
    if (child != nullptr) visit(*child);
  }
  template <typename T>
  void operator()(const std::vector<T*>& children) const {
    for (T* child : children) (*this)(child);
  }
  // Names, operators and flags.
  void operator()(const auto&) const {}

  absl::FunctionRef<void(Node&)> visit;
};

struct ChildRewriter {
  // The values of an f-string are its parts, though they are typed as Expr.
  void Rewrite(Node& node) const {
    if (auto* joined = node.As<JoinedStr>()) {
      for (Expr* part : joined->values) Rewrite(*part);
    } else {
      ForEachField(node, *this);
    }
  }

  void operator()(Expr*& child) const {
    if (child != nullptr) child = on_expr(*child);
  }
  void operator()(Block& block) const { on_block(block); }
  template <typename T>
  void operator()(T*& part) const {
    if (part != nullptr) Rewrite(*part);
  }
  template <typename T>
  void operator()(std::vector<T*>& children) const {
    for (T*& child : children) (*this)(child);
  }
  // Names, operators and flags.
  void operator()(const auto&) const {}

  absl::FunctionRef<Expr*(Expr&)> on_expr;
  absl::FunctionRef<void(Block&)> on_block;
};

}  // namespace

void ForEachChild(const Node& node, absl::FunctionRef<void(Node&)> visit) {
  // `fields()` is not const, but ChildFinder only reads them.
  ForEachField(const_cast<Node&>(node), ChildFinder{visit});
}

void RewriteChildren(Node& node, absl::FunctionRef<Expr*(Expr&)> on_expr,
                     absl::FunctionRef<void(Block&)> on_block) {
  ChildRewriter{on_expr, on_block}.Rewrite(node);
}

}  // namespace wick::syntax
