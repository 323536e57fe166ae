#ifndef WICK_IR_SYNTAX_NODE_H_
#define WICK_IR_SYNTAX_NODE_H_

#include <string_view>
#include <tuple>
#include <vector>

// The nodes mirror those of CPython's `ast` module, with its names for kinds
// and fields. A pointer or a name that `ast` has as None is null or empty.

namespace wick::syntax {

// Calls X with the name of each type of node.
// clang-format off
#define WICK_SYNTAX_NODES(X) \
  X(Module) X(FunctionDef) X(AsyncFunctionDef) X(ClassDef) X(Return) \
  X(Delete) X(Assign) X(TypeAlias) X(AugAssign) X(AnnAssign) X(For) \
  X(AsyncFor) X(While) X(If) X(With) X(AsyncWith) X(Match) X(Raise) X(Try) \
  X(TryStar) X(Assert) X(Import) X(ImportFrom) X(Global) X(Nonlocal) \
  X(ExprStmt) X(Pass) X(Break) X(Continue) X(BoolOp) X(NamedExpr) X(BinOp) \
  X(UnaryOp) X(Lambda) X(IfExp) X(Dict) X(Set) X(ListComp) X(SetComp) \
  X(DictComp) X(GeneratorExp) X(Await) X(Yield) X(YieldFrom) X(Compare) \
  X(Call) X(FormattedValue) X(JoinedStr) X(Constant) X(Attribute) \
  X(Subscript) X(Starred) X(Name) X(List) X(Tuple) X(Slice) X(MatchValue) \
  X(MatchSingleton) X(MatchSequence) X(MatchMapping) X(MatchClass) \
  X(MatchStar) X(MatchAs) X(MatchOr) X(TypeVar) X(ParamSpec) \
  X(TypeVarTuple) X(Comprehension) X(ExceptHandler) X(Arguments) X(Arg) \
  X(Keyword) X(Alias) X(WithItem) X(MatchCase)
// clang-format on

enum class Kind {
#define WICK_SYNTAX_KIND(Type) k##Type,
  WICK_SYNTAX_NODES(WICK_SYNTAX_KIND)
#undef WICK_SYNTAX_KIND
};

// The name of the node's type: "BinOp".
std::string_view KindName(Kind kind);

// As in CPython, lines count from 1, and columns count UTF-8 bytes from 0. The
// end is past the last byte.
struct SourceRange {
  int line = 0;
  int column = 0;
  int end_line = 0;
  int end_column = 0;

  friend bool operator==(const SourceRange&, const SourceRange&) = default;
};

// Made and owned by an Arena. Each type of node lists its fields in `fields()`,
// which is how the arena fills them in and how walks find the children.
struct Node {
  Kind kind = {};
  SourceRange range;

  template <typename T>
  bool Is() const {
    return kind == T::kKind;
  }

  // Null if the node is of another kind.
  template <typename T>
  T* As() {
    return Is<T>() ? static_cast<T*>(this) : nullptr;
  }
  template <typename T>
  const T* As() const {
    return Is<T>() ? static_cast<const T*>(this) : nullptr;
  }

  auto fields() { return std::tie(); }
};

struct Stmt : Node {};
struct Expr : Node {};
struct Pattern : Node {};

using Block = std::vector<Stmt*>;

}  // namespace wick::syntax

#endif  // WICK_IR_SYNTAX_NODE_H_
