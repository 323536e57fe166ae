#ifndef WICK_FRONTEND_PT2_EXPRESSION_H_
#define WICK_FRONTEND_PT2_EXPRESSION_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/operand.h"

namespace wick::pt2 {

// A size, a range's key or a guard. All three are written in Python's syntax.
struct Expression {
  enum class Kind {
    kConstant,
    kName,       // A symbol, or the `L` that holds the arguments.
    kAttribute,  // parts: the object.
    kIndex,      // parts: the object, and the index.
    kMethod,     // parts: the object, and the arguments.
    // An operator or a function. Sympy's and Python's names are both turned
    // into those of arithmetic.h.
    kCall,
  };

  bool Is(Kind other, std::string_view other_name) const {
    return kind == other && name == other_name;
  }

  Kind kind = Kind::kConstant;
  std::string name;
  ir::Operand constant;
  std::vector<Expression> parts;
  int height = 0;  // The levels of parts below it.
};

// Null for any other syntax, and for what nests too deep to recurse on.
std::optional<Expression> ParseExpression(std::string_view text);

// "floordiv" for "_operator.floordiv" and "FloorDiv"; "max" for
// "torch.sym_max".
std::string PlainFunctionName(std::string_view name);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_EXPRESSION_H_
