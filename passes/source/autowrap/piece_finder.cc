#include "passes/source/autowrap/piece_finder.h"

#include <algorithm>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/syntax/jumps.h"
#include "ir/syntax/walk.h"
#include "passes/source/functions.h"

namespace wick::pieces {

using namespace syntax;

namespace {

template <typename Base>
Base* AsA(Node& node) {
  return Dispatch(node, []<typename T>(T& typed) -> Base* {
    if constexpr (std::is_base_of_v<Base, T>) {
      return &typed;
    } else {
      return nullptr;
    }
  });
}

bool Holds(const SourceRange& outer, const SourceRange& inner) {
  return std::pair(outer.line, outer.column) <=
             std::pair(inner.line, inner.column) &&
         std::pair(inner.end_line, inner.end_column) <=
             std::pair(outer.end_line, outer.end_column);
}

// The innermost node that holds the range, and then its ancestors.
bool FindPath(Node& node, const SourceRange& range, std::vector<Node*>& path) {
  bool found = false;
  ForEachChild(node, [&](Node& child) {
    found = found || FindPath(child, range, path);
  });
  found = found || Holds(node.range, range);
  if (found) path.push_back(&node);
  return found;
}

bool CanStandAlone(Expr& expr, const Node& parent) {
  const bool is_read = Dispatch(expr, [](const auto& typed) {
    if constexpr (requires { typed.ctx; }) {
      return typed.ctx == Context::kLoad;
    } else {
      return true;
    }
  });
  const auto* tuple = expr.As<Tuple>();
  const bool has_slices =
      expr.Is<Slice>() ||
      (tuple && std::ranges::any_of(tuple->elts, &Node::Is<Slice>));
  const auto* field = parent.As<FormattedValue>();
  const bool is_part_of_text =
      parent.Is<JoinedStr>() || (field && field->format_spec == &expr);
  return is_read && !has_slices && !is_part_of_text && !expr.Is<Starred>() &&
         !Contains(expr, Kind::kNamedExpr) && !JumpsOf(expr).suspends;
}

// The statements from `first` to the end of its block.
Block TailFrom(const Stmt& first, Stmt& owner) {
  Block tail;
  auto search = [&](Block& block) {
    tail.insert(tail.end(), std::ranges::find(block, &first), block.end());
  };
  if (auto* function = owner.As<FunctionDef>()) search(function->body);
  source::ForEachBlock(owner, search);
  return tail;
}

bool EndsATurn(const Block& tail, const Stmt& owner) {
  if (const auto* loop = owner.As<For>())
    return loop->body.back() == tail.back();
  return owner.Is<While>() && owner.As<While>()->body.back() == tail.back();
}

std::optional<Piece::Extent> ExtentFrom(const Stmt& first, Stmt& owner) {
  const Jumps own = JumpsOf(first);
  if (own.suspends) return std::nullopt;
  if (!own.leaves()) return Piece::Extent::kNode;
  const Block tail = TailFrom(first, owner);
  const Jumps jumps = JumpsOf(tail);
  if (jumps.suspends || jumps.breaks) return std::nullopt;
  if (!jumps.continues && (owner.Is<FunctionDef>() || !CanFallThrough(tail))) {
    return Piece::Extent::kUntilReturn;
  }
  if (!jumps.returns && EndsATurn(tail, owner)) {
    return Piece::Extent::kUntilNextTurn;
  }
  return std::nullopt;
}

// The operand of a test that is always evaluated.
Expr** LeadOf(Expr*& test) {
  if (auto* logic = test->As<BoolOp>()) return LeadOf(logic->values[0]);
  auto* unary = test->As<UnaryOp>();
  if (unary && unary->op == UnaryOperator::kNot) return LeadOf(unary->operand);
  auto* chain = test->As<Compare>();
  return chain && chain->ops.size() > 1 ? &chain->left : &test;
}

Expr** FirstStarredOf(std::vector<Expr*>& items) {
  for (Expr* item : items) {
    if (auto* starred = item->As<Starred>()) return &starred->value;
    if (Contains(*item, Kind::kCall)) break;
  }
  return nullptr;
}

Expr** FirstPartOf(Node& node) {
  return Dispatch(node, []<typename T>(T& typed) -> Expr** {
    if constexpr (std::is_same_v<T, If> || std::is_same_v<T, IfExp> ||
                  std::is_same_v<T, Assert>) {
      return LeadOf(typed.test);
    } else if constexpr (std::is_same_v<T, BoolOp>) {
      return LeadOf(typed.values[0]);
    } else if constexpr (std::is_same_v<T, For>) {
      return &typed.iter;
    } else if constexpr (std::is_same_v<T, Match>) {
      return &typed.subject;
    } else if constexpr (std::is_same_v<T, Assign>) {
      return &typed.value;
    } else if constexpr (std::is_same_v<T, Call>) {
      return Contains(*typed.func, Kind::kCall) ? nullptr
                                                : FirstStarredOf(typed.args);
    } else if constexpr (std::is_same_v<T, Tuple> || std::is_same_v<T, List>) {
      return FirstStarredOf(typed.elts);
    } else if constexpr (requires { typed.generators; }) {
      return &typed.generators[0]->iter;
    } else {
      return nullptr;
    }
  });
}

}  // namespace

absl::Status AddPieceAround(const SourceRange& range, bool is_whole, Node& root,
                            Pieces& pieces) {
  std::vector<Node*> path;
  FindPath(root, range, path);
  for (auto node = path.begin(); node != path.end(); ++node) {
    const bool is_in_a_function =
        std::any_of(node + 1, path.end(), [](const Node* outer) {
          return outer->Is<FunctionDef>() || outer->Is<Lambda>();
        });
    if (!is_in_a_function) break;
    std::optional<Piece::Extent> extent;
    if (auto* expr = AsA<Expr>(**node)) {
      if (CanStandAlone(*expr, *node[1])) extent = Piece::Extent::kNode;
    } else if (auto* statement = AsA<Stmt>(**node)) {
      Node* owner = *std::find_if(node + 1, path.end(), [](Node* outer) {
        return AsA<Stmt>(*outer) != nullptr;
      });
      extent = ExtentFrom(*statement, *AsA<Stmt>(*owner));
    }
    if (!extent) continue;
    Piece& piece = pieces[*node];
    piece = {*extent, piece.is_whole || is_whole};
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "no part of a function that can run by itself holds line ", range.line));
}

Expr** HeadOf(Node& piece) {
  Expr** head = FirstPartOf(piece);
  return head != nullptr && Contains(**head, Kind::kCall) ? head : nullptr;
}

bool Contains(const Node& node, Kind kind) {
  bool found = node.kind == kind;
  ForEachChild(
      node, [&](const Node& child) { found = found || Contains(child, kind); });
  return found;
}

}  // namespace wick::pieces
