#ifndef WICK_IR_PRIMITIVE_H_
#define WICK_IR_PRIMITIVE_H_

#include <optional>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/operand.h"
#include "ir/size_expr.h"

namespace wick::ir {

// What Python does by itself, between the operators. Files hold the names.
enum class Primitive {
  // Arithmetic on numbers, by Python's rules.
  kAdd,
  kSub,
  kMul,
  kTrueDiv,
  kFloorDiv,
  kMod,
  kPow,
  kMin,
  kMax,
  kNeg,
  kAbs,
  kFloat,
  kSqrt,  // From here to kTanh, as in Python's `math`.
  kExp,
  kLog,
  kLog2,
  kLog10,
  kSin,
  kCos,
  kTan,
  kTanh,
  kTrunc,
  kFloor,
  kCeil,
  kRound,
  kEq,
  kNe,
  kLt,
  kLe,
  kGt,
  kGe,
  kAnd,
  kOr,
  kNot,
  // Questions to a tensor.
  kSize,           // (tensor, dim)
  kStride,         // (tensor, dim)
  kStorageOffset,  // (tensor)
  kIsContiguous,   // (tensor, format)
  // Immutable containers.
  kList,      // (items...)
  kTuple,     // (items...)
  kUnpack,    // (sequence): a result per item. Fails on any other length.
  kLen,       // (sequence)
  kGet,       // (sequence, index)
  kConcat,    // (list, list)
  kSlice,     // (list, start, stop, step): any of the three may be None.
  kToList,    // (tensor of rank 1)
  kFromList,  // (list of numbers, dtype): a tensor of rank 1, on the CPU.
  kIsNone,    // (optional)
  kUnwrap,    // (optional): fails on None.
  // (value): the value itself, as a module hands on what it did not make.
  kSame,
  // (): a value of any type, for a variable that is not read on this path.
  kPlaceholder,
};

// The name in the text form, without its "prim." prefix.
std::string_view NameOf(Primitive primitive);
std::optional<Primitive> PrimitiveNamed(std::string_view name);
// The number of operands, if it is fixed.
std::optional<int> ArityOf(Primitive primitive);
// Python's spelling, if it stands between its operands.
std::string_view InfixOf(Primitive primitive);

inline bool IsArithmetic(Primitive primitive) {
  return primitive <= Primitive::kNot;
}
inline bool IsMathFunction(Primitive primitive) {
  return primitive >= Primitive::kSqrt && primitive <= Primitive::kTanh;
}
inline bool IsComparison(Primitive primitive) {
  return primitive >= Primitive::kEq && primitive <= Primitive::kGe;
}

// Applies arithmetic to constant numbers; `b` is ignored if one is enough.
// Fails where Python raises, and where an int would outgrow 64 bits.
absl::StatusOr<Operand> Evaluate(Primitive primitive, const Operand& a,
                                 const Operand& b);

// The same for symbolic ints. Unknown if the result is no polynomial.
SizeExpr Evaluate(Primitive primitive, std::span<const SizeExpr> operands);

}  // namespace wick::ir

#endif  // WICK_IR_PRIMITIVE_H_
