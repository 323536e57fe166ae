#ifndef WICK_PASSES_SOURCE_FUNCTIONS_H_
#define WICK_PASSES_SOURCE_FUNCTIONS_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/syntax/tree.h"
#include "passes/source/builder.h"

// Which code the passes may rewrite, and the walks that reach it.
namespace wick::source {

// Whether a function or lambda could tell that it has been rewritten: by
// `locals()`, `eval` and their like, or by the kind of error that an unbound
// variable gives.
bool InspectsItsFrame(const syntax::Node& function);

// All the other `def`s under `root`, the outer ones first.
std::vector<syntax::FunctionFields*> RewritableFunctions(syntax::Node& root);

// The blocks directly under a statement, but not the body of a `def` or class.
void ForEachBlock(syntax::Stmt& statement,
                  absl::FunctionRef<void(syntax::Block&)> visit);

// Offers a function's own statements for replacement, the inner ones first.
// `rewrite` appends to the block what replaces the statement, and returns true,
// or does nothing and returns false. Returns whether any was replaced.
bool RewriteStatements(
    syntax::Block& body,
    absl::FunctionRef<bool(syntax::Stmt&, syntax::Block&)> rewrite);

enum class Reach {
  // Where an expression can move into a lambda: in rewritable functions, not
  // directly in a class, and short of CPython's limit on brackets.
  kFunctions,
  kEverywhere,
};

// Offers the expressions under `root` for replacement, the outer ones first,
// and goes on into each replacement. `rewrite` returns null to keep one.
// Annotations, patterns and `live=` and `dead=` lists are skipped. Returns
// whether any was replaced.
bool RewriteExpressions(Builder& builder, syntax::Node& root,
                        absl::FunctionRef<syntax::Expr*(syntax::Expr&)> rewrite,
                        Reach reach = Reach::kFunctions);

// Gives its arguments to each `super()` that has moved into a generated
// function. RewriteExpressions does so too.
void SpellOutSuper(Builder& builder);

// Moves `global` and `nonlocal` to the top, so that the rest may be reordered.
void HoistDeclarations(Builder& builder, syntax::FunctionFields& function);

}  // namespace wick::source

#endif  // WICK_PASSES_SOURCE_FUNCTIONS_H_
