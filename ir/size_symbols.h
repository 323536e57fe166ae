#ifndef WICK_IR_SIZE_SYMBOLS_H_
#define WICK_IR_SIZE_SYMBOLS_H_

#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "ir/type.h"

// Finds and replaces the symbols in sizes and types.
namespace wick::ir {

using SizeMap = absl::FunctionRef<SizeExpr(const SizeExpr&)>;

// `expression` with each symbol replaced by what `replace` gives for its name.
SizeExpr Substitute(const SizeExpr& expression,
                    absl::FunctionRef<SizeExpr(const std::string&)> replace);
// The atom alone, as an expression.
SizeExpr ExpressionOf(const SizeExpr::Atom& atom);

// `type` with `map` applied to each size and each int's value, in order.
Type MapSizes(const Type& type, SizeMap map);

void AddSymbols(const SizeExpr& expression, std::set<std::string>& symbols);
void AddSymbols(const Type& type, std::set<std::string>& symbols);

}  // namespace wick::ir

#endif  // WICK_IR_SIZE_SYMBOLS_H_
