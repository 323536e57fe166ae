#ifndef WICK_IR_SYNTAX_OPERATORS_H_
#define WICK_IR_SYNTAX_OPERATORS_H_

#include <string_view>

namespace wick::syntax {

enum class BoolOperator { kAnd, kOr };

enum class BinaryOperator {
  kAdd,
  kSub,
  kMult,
  kMatMult,
  kDiv,
  kMod,
  kPow,
  kLShift,
  kRShift,
  kBitOr,
  kBitXor,
  kBitAnd,
  kFloorDiv,
};

enum class UnaryOperator { kInvert, kNot, kUAdd, kUSub };

enum class CompareOperator {
  kEq,
  kNotEq,
  kLt,
  kLtE,
  kGt,
  kGtE,
  kIs,
  kIsNot,
  kIn,
  kNotIn,
};

// How tightly an expression binds, loosest first.
enum class Precedence {
  kNamed,  // `:=`
  kYield,
  kTuple,
  kConditional,  // And `lambda`.
  kOr,
  kAnd,
  kNot,
  kCompare,
  kBitOr,
  kBitXor,
  kBitAnd,
  kShift,
  kSum,
  kProduct,
  kUnary,
  kPower,
  kAwait,
  kPrimary,
};

// The operator as it is written: "and", "//", "not in".
std::string_view Spelling(BoolOperator op);
std::string_view Spelling(BinaryOperator op);
std::string_view Spelling(UnaryOperator op);
std::string_view Spelling(CompareOperator op);

Precedence PrecedenceOf(BoolOperator op);
Precedence PrecedenceOf(BinaryOperator op);
Precedence PrecedenceOf(UnaryOperator op);

// The loosest expression that can be an operand without parentheses.
Precedence OperandPrecedence(BoolOperator op);
Precedence LeftOperandPrecedence(BinaryOperator op);
Precedence RightOperandPrecedence(BinaryOperator op);

}  // namespace wick::syntax

#endif  // WICK_IR_SYNTAX_OPERATORS_H_
