#ifndef WICK_PASSES_SOURCE_THUNKS_H_
#define WICK_PASSES_SOURCE_THUNKS_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/syntax/scopes.h"
#include "ir/syntax/tree.h"
#include "passes/source/builder.h"

// Thunks are the functions that rewritten code hands to the operators.
namespace wick::source {

// Whether `expr` means the same inside a lambda: it neither binds nor suspends.
bool CanBeThunk(const syntax::Expr& expr);

// `make(operand)`, where `operand` gives the value of `first` from inside a
// lambda, if need be by way of `(lambda value: ...)(first)`.
syntax::Expr* WithMovable(Builder& builder, syntax::Expr* first,
                          absl::FunctionRef<syntax::Expr*(syntax::Expr*)> make);

// The thunks under a node. They are told by how they are used, so this also
// works on rewritten text that has been parsed again.
struct Thunks {
  Thunks(const Builder& builder, const syntax::Node& node);

  syntax::RunAtOnce at_once;  // The lambdas, and the generators that they make.
  syntax::NameSet statements;  // The defs that hold parts of a statement.
  syntax::NameSet bodies;      // The defs that hold a function's whole body.
};

}  // namespace wick::source

#endif  // WICK_PASSES_SOURCE_THUNKS_H_
