#ifndef WICK_IR_SYNTAX_EXPRESSIONS_H_
#define WICK_IR_SYNTAX_EXPRESSIONS_H_

#include <string>
#include <tuple>
#include <vector>

#include "ir/syntax/node.h"
#include "ir/syntax/operators.h"

namespace wick::syntax {

// Whether an expression is read, assigned to or deleted.
enum class Context { kLoad, kStore, kDel };

enum class ConstantKind {
  kNone,
  kTrue,
  kFalse,
  kEllipsis,
  kInt,
  kFloat,
  kImaginary,
  kStr,
  kBytes,
  kFStringText,  // Between the fields of a JoinedStr, so it has no quotes.
};

// One parameter.
struct Arg : Node {
  static constexpr Kind kKind = Kind::kArg;
  std::string arg;
  Expr* annotation = nullptr;  // May be null.
  auto fields() { return std::tie(arg, annotation); }
};

// The parameters of a function or a lambda.
struct Arguments : Node {
  static constexpr Kind kKind = Kind::kArguments;
  std::vector<Arg*> posonlyargs;
  std::vector<Arg*> args;
  Arg* vararg = nullptr;  // May be null.
  std::vector<Arg*> kwonlyargs;
  std::vector<Expr*> kw_defaults;  // One for each of `kwonlyargs`, or null.
  Arg* kwarg = nullptr;            // May be null.
  std::vector<Expr*> defaults;     // Of the last positional parameters.
  auto fields() {
    return std::tie(posonlyargs, args, vararg, kwonlyargs, kw_defaults, kwarg,
                    defaults);
  }
};

struct Keyword : Node {
  static constexpr Kind kKind = Kind::kKeyword;
  std::string arg;  // Empty for `**value`.
  Expr* value = nullptr;
  auto fields() { return std::tie(arg, value); }
};

// One `for` clause, with the `if` clauses after it.
struct Comprehension : Node {
  static constexpr Kind kKind = Kind::kComprehension;
  Expr* target = nullptr;
  Expr* iter = nullptr;
  std::vector<Expr*> ifs;
  bool is_async = false;
  auto fields() { return std::tie(target, iter, ifs, is_async); }
};

struct BoolOp : Expr {
  static constexpr Kind kKind = Kind::kBoolOp;
  BoolOperator op = {};
  std::vector<Expr*> values;
  auto fields() { return std::tie(op, values); }
};

struct NamedExpr : Expr {
  static constexpr Kind kKind = Kind::kNamedExpr;
  Expr* target = nullptr;
  Expr* value = nullptr;
  auto fields() { return std::tie(target, value); }
};

struct BinOp : Expr {
  static constexpr Kind kKind = Kind::kBinOp;
  Expr* left = nullptr;
  BinaryOperator op = {};
  Expr* right = nullptr;
  auto fields() { return std::tie(left, op, right); }
};

struct UnaryOp : Expr {
  static constexpr Kind kKind = Kind::kUnaryOp;
  UnaryOperator op = {};
  Expr* operand = nullptr;
  auto fields() { return std::tie(op, operand); }
};

struct Lambda : Expr {
  static constexpr Kind kKind = Kind::kLambda;
  Arguments* args = nullptr;
  Expr* body = nullptr;
  auto fields() { return std::tie(args, body); }
};

struct IfExp : Expr {
  static constexpr Kind kKind = Kind::kIfExp;
  Expr* test = nullptr;
  Expr* body = nullptr;
  Expr* orelse = nullptr;
  auto fields() { return std::tie(test, body, orelse); }
};

struct Dict : Expr {
  static constexpr Kind kKind = Kind::kDict;
  std::vector<Expr*> keys;  // Null for `**value`.
  std::vector<Expr*> values;
  auto fields() { return std::tie(keys, values); }
};

struct Set : Expr {
  static constexpr Kind kKind = Kind::kSet;
  std::vector<Expr*> elts;
  auto fields() { return std::tie(elts); }
};

struct ComprehensionFields : Expr {
  Expr* elt = nullptr;
  std::vector<Comprehension*> generators;
  auto fields() { return std::tie(elt, generators); }
};

struct ListComp : ComprehensionFields {
  static constexpr Kind kKind = Kind::kListComp;
};

struct SetComp : ComprehensionFields {
  static constexpr Kind kKind = Kind::kSetComp;
};

struct GeneratorExp : ComprehensionFields {
  static constexpr Kind kKind = Kind::kGeneratorExp;
};

struct DictComp : Expr {
  static constexpr Kind kKind = Kind::kDictComp;
  Expr* key = nullptr;
  Expr* value = nullptr;
  std::vector<Comprehension*> generators;
  auto fields() { return std::tie(key, value, generators); }
};

struct Await : Expr {
  static constexpr Kind kKind = Kind::kAwait;
  Expr* value = nullptr;
  auto fields() { return std::tie(value); }
};

struct Yield : Expr {
  static constexpr Kind kKind = Kind::kYield;
  Expr* value = nullptr;  // May be null.
  auto fields() { return std::tie(value); }
};

struct YieldFrom : Expr {
  static constexpr Kind kKind = Kind::kYieldFrom;
  Expr* value = nullptr;
  auto fields() { return std::tie(value); }
};

struct Compare : Expr {
  static constexpr Kind kKind = Kind::kCompare;
  Expr* left = nullptr;
  std::vector<CompareOperator> ops;
  std::vector<Expr*> comparators;
  auto fields() { return std::tie(left, ops, comparators); }
};

struct Call : Expr {
  static constexpr Kind kKind = Kind::kCall;
  Expr* func = nullptr;
  std::vector<Expr*> args;
  std::vector<Keyword*> keywords;
  auto fields() { return std::tie(func, args, keywords); }
};

// An f-string or a format spec, whose values are FormattedValues and Constants
// of kind kFStringText. `{x=}` is held as `x={x!r}`.
//
// Unlike in CPython, adjacent literals stay apart, since each has its own
// quotes: `"a" f"{b}"` is a JoinedStr of a Constant and a JoinedStr.
struct JoinedStr : Expr {
  static constexpr Kind kKind = Kind::kJoinedStr;
  std::vector<Expr*> values;
  std::string opening;  // `rf'`, say. Empty for a spec or adjacent literals.
  auto fields() { return std::tie(values, opening); }
};

struct FormattedValue : Expr {
  static constexpr Kind kKind = Kind::kFormattedValue;
  Expr* value = nullptr;
  char conversion = 0;               // 's', 'r', 'a', or 0 for none.
  JoinedStr* format_spec = nullptr;  // May be null.
  auto fields() { return std::tie(value, conversion, format_spec); }
};

// Unlike in CPython, a literal has its spelling and not its value: `0x1F`,
// `'a' "b"`. None, True, False and `...` need none.
struct Constant : Expr {
  static constexpr Kind kKind = Kind::kConstant;
  ConstantKind type = {};
  std::string spelling;
  auto fields() { return std::tie(type, spelling); }
};

struct Attribute : Expr {
  static constexpr Kind kKind = Kind::kAttribute;
  Expr* value = nullptr;
  std::string attr;
  Context ctx = Context::kLoad;
  auto fields() { return std::tie(value, attr, ctx); }
};

struct Subscript : Expr {
  static constexpr Kind kKind = Kind::kSubscript;
  Expr* value = nullptr;
  Expr* slice = nullptr;
  Context ctx = Context::kLoad;
  auto fields() { return std::tie(value, slice, ctx); }
};

struct Starred : Expr {
  static constexpr Kind kKind = Kind::kStarred;
  Expr* value = nullptr;
  Context ctx = Context::kLoad;
  auto fields() { return std::tie(value, ctx); }
};

struct Name : Expr {
  static constexpr Kind kKind = Kind::kName;
  std::string id;
  Context ctx = Context::kLoad;
  auto fields() { return std::tie(id, ctx); }
};

struct List : Expr {
  static constexpr Kind kKind = Kind::kList;
  std::vector<Expr*> elts;
  Context ctx = Context::kLoad;
  auto fields() { return std::tie(elts, ctx); }
};

struct Tuple : Expr {
  static constexpr Kind kKind = Kind::kTuple;
  std::vector<Expr*> elts;
  Context ctx = Context::kLoad;
  auto fields() { return std::tie(elts, ctx); }
};

// Any part may be null.
struct Slice : Expr {
  static constexpr Kind kKind = Kind::kSlice;
  Expr* lower = nullptr;
  Expr* upper = nullptr;
  Expr* step = nullptr;
  auto fields() { return std::tie(lower, upper, step); }
};

}  // namespace wick::syntax

#endif  // WICK_IR_SYNTAX_EXPRESSIONS_H_
