#include "ir/syntax/operators.h"

namespace wick::syntax {
namespace {

struct BinaryOperatorRow {
  std::string_view spelling;
  Precedence precedence;
};

// In the order of the enum, as are the other tables.
constexpr BinaryOperatorRow kBinaryOperators[] = {
    {"+", Precedence::kSum},      {"-", Precedence::kSum},
    {"*", Precedence::kProduct},  {"@", Precedence::kProduct},
    {"/", Precedence::kProduct},  {"%", Precedence::kProduct},
    {"**", Precedence::kPower},   {"<<", Precedence::kShift},
    {">>", Precedence::kShift},   {"|", Precedence::kBitOr},
    {"^", Precedence::kBitXor},   {"&", Precedence::kBitAnd},
    {"//", Precedence::kProduct},
};
constexpr std::string_view kUnaryOperators[] = {"~", "not", "+", "-"};
constexpr std::string_view kCompareOperators[] = {
    "==", "!=", "<", "<=", ">", ">=", "is", "is not", "in", "not in"};

Precedence Tighter(Precedence precedence) {
  return static_cast<Precedence>(static_cast<int>(precedence) + 1);
}

}  // namespace

std::string_view Spelling(BoolOperator op) {
  return op == BoolOperator::kAnd ? "and" : "or";
}

std::string_view Spelling(BinaryOperator op) {
  return kBinaryOperators[static_cast<int>(op)].spelling;
}

std::string_view Spelling(UnaryOperator op) {
  return kUnaryOperators[static_cast<int>(op)];
}

std::string_view Spelling(CompareOperator op) {
  return kCompareOperators[static_cast<int>(op)];
}

Precedence PrecedenceOf(BoolOperator op) {
  return op == BoolOperator::kAnd ? Precedence::kAnd : Precedence::kOr;
}

Precedence PrecedenceOf(BinaryOperator op) {
  return kBinaryOperators[static_cast<int>(op)].precedence;
}

Precedence PrecedenceOf(UnaryOperator op) {
  return op == UnaryOperator::kNot ? Precedence::kNot : Precedence::kUnary;
}

Precedence OperandPrecedence(BoolOperator op) {
  return Tighter(PrecedenceOf(op));
}

Precedence LeftOperandPrecedence(BinaryOperator op) {
  return op == BinaryOperator::kPow ? Precedence::kAwait : PrecedenceOf(op);
}

Precedence RightOperandPrecedence(BinaryOperator op) {
  return op == BinaryOperator::kPow ? Precedence::kUnary
                                    : Tighter(PrecedenceOf(op));
}

}  // namespace wick::syntax
