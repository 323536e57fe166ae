#ifndef WICK_RUNTIME_SIMD_ROWS_H_
#define WICK_RUNTIME_SIMD_ROWS_H_

#include <cstdint>

namespace wick::simd {

// Each treats NaN and the infinities as LibTorch's operator does.
enum class Function {
  // Of one operand.
  kCopy,
  kFromBool,  // Its operand's elements are bytes.
  kNeg,
  kAbs,
  kSqrt,
  kRsqrt,
  kExp,
  kLog,
  kTanh,
  kSigmoid,
  kRelu,
  kRelu6,
  kSilu,
  kGelu,
  kGeluTanh,
  kHardswish,
  kHardsigmoid,
  // Of two.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMaximum,
  kMinimum,
  kLeakyRelu,
  // The second operand where the first is not zero, and else the third.
  kWhere,
  // From each row of one operand to one number.
  kRowSum,
  kRowMax,
};

constexpr bool IsBinary(Function function) {
  return function >= Function::kAdd && function < Function::kWhere;
}
constexpr bool IsReduction(Function function) {
  return function >= Function::kRowSum;
}

// Element (r, c) is number `r * stride + c * step`.
struct Rows {
  void* data = nullptr;
  int64_t stride = 0;
  int64_t step = 1;
};

// kCopy takes any steps, and kFromBool any in its operand. One operand of a
// binary function may have the step 0. All other steps must be 1. The result
// may be one of the operands.
void Apply(Function function, int64_t rows, int64_t columns, const Rows& result,
           const Rows* operands);

// result[c] = scale * (the sum of column c).
void SumColumns(const float* input, int64_t rows, int64_t stride,
                int64_t columns, float scale, float* result);

// What a kernel does to its sums before it stores them.
struct Epilogue {
  // For the part of the output that starts at `offset`, in `column`.
  Epilogue From(int64_t offset, int64_t column) const {
    return {bias ? bias + column : nullptr,
            residual ? residual + offset : nullptr, activation};
  }

  const float* bias = nullptr;
  const float* residual = nullptr;  // Laid out as the output is.
  Function activation = Function::kCopy;
};

}  // namespace wick::simd

#endif  // WICK_RUNTIME_SIMD_ROWS_H_
