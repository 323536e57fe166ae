#ifndef WICK_IR_SYNTAX_STATEMENTS_H_
#define WICK_IR_SYNTAX_STATEMENTS_H_

#include <string>
#include <tuple>
#include <vector>

#include "ir/syntax/expressions.h"
#include "ir/syntax/node.h"
#include "ir/syntax/operators.h"

namespace wick::syntax {

struct Module : Node {
  static constexpr Kind kKind = Kind::kModule;
  Block body;
  auto fields() { return std::tie(body); }
};

struct TypeParam : Node {
  std::string name;
  Expr* default_value = nullptr;  // May be null.
  auto fields() { return std::tie(name, default_value); }
};

struct TypeVar : TypeParam {
  static constexpr Kind kKind = Kind::kTypeVar;
  Expr* bound = nullptr;  // May be null.
  auto fields() { return std::tie(name, bound, default_value); }
};

struct ParamSpec : TypeParam {
  static constexpr Kind kKind = Kind::kParamSpec;
};

struct TypeVarTuple : TypeParam {
  static constexpr Kind kKind = Kind::kTypeVarTuple;
};

// One name of an import.
struct Alias : Node {
  static constexpr Kind kKind = Kind::kAlias;
  std::string name;    // May have dots, or be `*`.
  std::string asname;  // May be empty.
  auto fields() { return std::tie(name, asname); }
};

struct WithItem : Node {
  static constexpr Kind kKind = Kind::kWithItem;
  Expr* context_expr = nullptr;
  Expr* optional_vars = nullptr;  // May be null.
  auto fields() { return std::tie(context_expr, optional_vars); }
};

struct ExceptHandler : Node {
  static constexpr Kind kKind = Kind::kExceptHandler;
  Expr* type = nullptr;  // May be null.
  std::string name;      // May be empty.
  Block body;
  auto fields() { return std::tie(type, name, body); }
};

struct MatchCase : Node {
  static constexpr Kind kKind = Kind::kMatchCase;
  Pattern* pattern = nullptr;
  Expr* guard = nullptr;  // May be null.
  Block body;
  auto fields() { return std::tie(pattern, guard, body); }
};

// The range starts after the decorators, as does that of a class.
struct FunctionFields : Stmt {
  std::string name;
  Arguments* args = nullptr;
  Block body;
  std::vector<Expr*> decorator_list;
  Expr* returns = nullptr;  // May be null.
  std::vector<TypeParam*> type_params;
  auto fields() {
    return std::tie(name, args, body, decorator_list, returns, type_params);
  }
};

struct FunctionDef : FunctionFields {
  static constexpr Kind kKind = Kind::kFunctionDef;
};

struct AsyncFunctionDef : FunctionFields {
  static constexpr Kind kKind = Kind::kAsyncFunctionDef;
};

struct ClassDef : Stmt {
  static constexpr Kind kKind = Kind::kClassDef;
  std::string name;
  std::vector<Expr*> bases;
  std::vector<Keyword*> keywords;
  Block body;
  std::vector<Expr*> decorator_list;
  std::vector<TypeParam*> type_params;
  auto fields() {
    return std::tie(name, bases, keywords, body, decorator_list, type_params);
  }
};

struct Return : Stmt {
  static constexpr Kind kKind = Kind::kReturn;
  Expr* value = nullptr;  // May be null.
  auto fields() { return std::tie(value); }
};

struct Delete : Stmt {
  static constexpr Kind kKind = Kind::kDelete;
  std::vector<Expr*> targets;
  auto fields() { return std::tie(targets); }
};

struct Assign : Stmt {
  static constexpr Kind kKind = Kind::kAssign;
  std::vector<Expr*> targets;
  Expr* value = nullptr;
  auto fields() { return std::tie(targets, value); }
};

struct TypeAlias : Stmt {
  static constexpr Kind kKind = Kind::kTypeAlias;
  Expr* name = nullptr;
  std::vector<TypeParam*> type_params;
  Expr* value = nullptr;
  auto fields() { return std::tie(name, type_params, value); }
};

struct AugAssign : Stmt {
  static constexpr Kind kKind = Kind::kAugAssign;
  Expr* target = nullptr;
  BinaryOperator op = {};
  Expr* value = nullptr;
  auto fields() { return std::tie(target, op, value); }
};

struct AnnAssign : Stmt {
  static constexpr Kind kKind = Kind::kAnnAssign;
  Expr* target = nullptr;
  Expr* annotation = nullptr;
  Expr* value = nullptr;  // May be null.
  bool simple = true;     // Whether the target is a name without parentheses.
  auto fields() { return std::tie(target, annotation, value, simple); }
};

struct ForFields : Stmt {
  Expr* target = nullptr;
  Expr* iter = nullptr;
  Block body;
  Block orelse;
  auto fields() { return std::tie(target, iter, body, orelse); }
};

struct For : ForFields {
  static constexpr Kind kKind = Kind::kFor;
};

struct AsyncFor : ForFields {
  static constexpr Kind kKind = Kind::kAsyncFor;
};

struct While : Stmt {
  static constexpr Kind kKind = Kind::kWhile;
  Expr* test = nullptr;
  Block body;
  Block orelse;
  auto fields() { return std::tie(test, body, orelse); }
};

// An `elif` is an If that is alone in `orelse`.
struct If : Stmt {
  static constexpr Kind kKind = Kind::kIf;
  Expr* test = nullptr;
  Block body;
  Block orelse;
  auto fields() { return std::tie(test, body, orelse); }
};

struct WithFields : Stmt {
  std::vector<WithItem*> items;
  Block body;
  auto fields() { return std::tie(items, body); }
};

struct With : WithFields {
  static constexpr Kind kKind = Kind::kWith;
};

struct AsyncWith : WithFields {
  static constexpr Kind kKind = Kind::kAsyncWith;
};

struct Match : Stmt {
  static constexpr Kind kKind = Kind::kMatch;
  Expr* subject = nullptr;
  std::vector<MatchCase*> cases;
  auto fields() { return std::tie(subject, cases); }
};

struct Raise : Stmt {
  static constexpr Kind kKind = Kind::kRaise;
  Expr* exc = nullptr;    // May be null.
  Expr* cause = nullptr;  // May be null.
  auto fields() { return std::tie(exc, cause); }
};

struct TryFields : Stmt {
  Block body;
  std::vector<ExceptHandler*> handlers;
  Block orelse;
  Block finalbody;
  auto fields() { return std::tie(body, handlers, orelse, finalbody); }
};

struct Try : TryFields {
  static constexpr Kind kKind = Kind::kTry;
};

struct TryStar : TryFields {
  static constexpr Kind kKind = Kind::kTryStar;
};

struct Assert : Stmt {
  static constexpr Kind kKind = Kind::kAssert;
  Expr* test = nullptr;
  Expr* msg = nullptr;  // May be null.
  auto fields() { return std::tie(test, msg); }
};

struct Import : Stmt {
  static constexpr Kind kKind = Kind::kImport;
  std::vector<Alias*> names;
  auto fields() { return std::tie(names); }
};

struct ImportFrom : Stmt {
  static constexpr Kind kKind = Kind::kImportFrom;
  std::string module;  // May be empty.
  std::vector<Alias*> names;
  int level = 0;  // The number of leading dots.
  auto fields() { return std::tie(module, names, level); }
};

struct Global : Stmt {
  static constexpr Kind kKind = Kind::kGlobal;
  std::vector<std::string> names;
  auto fields() { return std::tie(names); }
};

struct Nonlocal : Stmt {
  static constexpr Kind kKind = Kind::kNonlocal;
  std::vector<std::string> names;
  auto fields() { return std::tie(names); }
};

// CPython's `Expr`, a name that here belongs to the base of all expressions.
struct ExprStmt : Stmt {
  static constexpr Kind kKind = Kind::kExprStmt;
  Expr* value = nullptr;
  auto fields() { return std::tie(value); }
};

struct Pass : Stmt {
  static constexpr Kind kKind = Kind::kPass;
};

struct Break : Stmt {
  static constexpr Kind kKind = Kind::kBreak;
};

struct Continue : Stmt {
  static constexpr Kind kKind = Kind::kContinue;
};

}  // namespace wick::syntax

#endif  // WICK_IR_SYNTAX_STATEMENTS_H_
