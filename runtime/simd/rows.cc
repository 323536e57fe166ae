#include "runtime/simd/rows.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

// clang-format off
#include "runtime/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/simd/rows.cc"
#include "hwy/foreach_target.h"
#include "hwy/contrib/math/math-inl.h"
#include "runtime/simd/lanes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace wick::simd::HWY_NAMESPACE {
namespace {

using enum Function;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE float* RowOf(const Rows& rows, int64_t row) {
  return static_cast<float*>(rows.data) + row * rows.stride;
}

HWY_INLINE Vector Logarithm(Vector x) {
  const Vector special = hn::IfThenElse(hn::Eq(x, Splat(0)), Splat(-kInfinity),
                                        hn::Sqrt(x));  // NaN or infinity.
  return hn::IfThenElse(
      hn::And(hn::Gt(x, Splat(0)), hn::Lt(x, Splat(kInfinity))),
      hn::Log(Floats(), x), special);
}

template <Function kFunction>
HWY_INLINE Vector Compute(Vector a, Vector b) {
  switch (kFunction) {
    case kNeg:
      return hn::Neg(a);
    case kAbs:
      return hn::Abs(a);
    case kSqrt:
      return hn::Sqrt(a);
    case kRsqrt:
      return hn::Div(Splat(1), hn::Sqrt(a));
    case kExp:
      return Exponential(a);
    case kLog:
      return Logarithm(a);
    case kTanh:
      return HyperbolicTangent(a);
    case kSigmoid:
      return Gated(Splat(1), a);
    case kRelu:
      return Relu(a);
    case kRelu6:
      return Relu6(a);
    case kSilu:
      return Gated(a, a);
    case kGelu:
      return Gelu(a);
    case kGeluTanh:
      return GeluTanh(a);
    case kHardswish:
      return Hardswish(a);
    case kHardsigmoid:
      return hn::Div(Relu6(hn::Add(a, Splat(3))), Splat(6));
    case kAdd:
    case kRowSum:
      return hn::Add(a, b);
    case kSub:
      return hn::Sub(a, b);
    case kMul:
      return hn::Mul(a, b);
    case kDiv:
      return hn::Div(a, b);
    case kMaximum:
    case kRowMax:
      return Maximum(a, b);
    case kMinimum:
      return Minimum(a, b);
    case kLeakyRelu:
      return hn::IfThenElse(hn::Gt(a, Splat(0)), a, hn::Mul(a, b));
    default:
      return a;
  }
}

// An operand that does not step is one number for each row.
template <Function kFunction, bool kFirstSteps, bool kSecondSteps>
HWY_NOINLINE void Map(int64_t rows, int64_t columns, Rows result, Rows first,
                      Rows second) {
  for (int64_t row = 0; row < rows; ++row) {
    const float *a = RowOf(first, row), *b = RowOf(second, row);
    const Vector all_a = Splat(*a), all_b = Splat(*b);
    float* to = RowOf(result, row);
    int64_t c = 0;
    HWY_UNROLL(2)
    for (; c + kLanes <= columns; c += kLanes) {
      Write(Compute<kFunction>(kFirstSteps ? Read(a + c) : all_a,
                               kSecondSteps ? Read(b + c) : all_b),
            to + c);
    }
    if (const int64_t left = columns - c; left > 0) {
      Write(Compute<kFunction>(kFirstSteps ? Read(a + c, left) : all_a,
                               kSecondSteps ? Read(b + c, left) : all_b),
            to + c, left);
    }
  }
}

template <typename Element>
void CopyStrided(int64_t rows, int64_t columns, Rows result, Rows source) {
  // The inner loop should be the longer one.
  if (columns < 8 && rows > columns) {
    std::swap(rows, columns);
    std::swap(result.stride, result.step);
    std::swap(source.stride, source.step);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const Element* from =
        static_cast<const Element*>(source.data) + row * source.stride;
    float* to = RowOf(result, row);
    HWY_UNROLL(4)
    for (int64_t c = 0; c < columns; ++c) {
      to[c * result.step] = from[c * source.step];
    }
  }
}

void Select(int64_t rows, int64_t columns, const Rows& result,
            const Rows* operands) {
  for (int64_t row = 0; row < rows; ++row) {
    const float *test = RowOf(operands[0], row), *yes = RowOf(operands[1], row),
                *no = RowOf(operands[2], row);
    float* to = RowOf(result, row);
    for (int64_t c = 0; c < columns; c += kLanes) {
      const int64_t left = columns - c;
      Write(hn::IfThenElse(hn::Eq(Read(test + c, left), Splat(0)),
                           Read(no + c, left), Read(yes + c, left)),
            to + c, left);
    }
  }
}

template <Function kFunction>
void Reduce(int64_t rows, int64_t columns, const Rows& result,
            const Rows& source) {
  // Sums of bounded stretches keep the rounding error of a long row small.
  constexpr int64_t kStretch = 128 * kLanes;
  const Vector neutral = Splat(kFunction == kRowSum ? 0 : -kInfinity);
  for (int64_t row = 0; row < rows; ++row) {
    const float* from = RowOf(source, row);
    Vector total = neutral;
    for (int64_t c = 0; c < columns;) {
      const int64_t end = std::min(c + kStretch, columns);
      Vector parts[4] = {neutral, neutral, neutral, neutral};
      for (; c + 4 * kLanes <= end; c += 4 * kLanes) {
        HWY_UNROLL(4)
        for (int i = 0; i < 4; ++i) {
          parts[i] = Compute<kFunction>(parts[i], Read(from + c + i * kLanes));
        }
      }
      for (; c < end; c += kLanes) {
        parts[0] = Compute<kFunction>(
            parts[0], hn::LoadNOr(neutral, Floats(), from + c, end - c));
      }
      total = Compute<kFunction>(
          total, Compute<kFunction>(Compute<kFunction>(parts[0], parts[1]),
                                    Compute<kFunction>(parts[2], parts[3])));
    }
    const bool adds =
        kFunction == kRowSum || !hn::AllFalse(Floats(), hn::IsNaN(total));
    *RowOf(result, row) =
        adds ? hn::ReduceSum(Floats(), total) : hn::ReduceMax(Floats(), total);
  }
}

template <Function kFunction>
void ApplyOne(int64_t rows, int64_t columns, const Rows& result,
              const Rows* operands) {
  const Rows& a = operands[0];
  if constexpr (IsReduction(kFunction)) {
    Reduce<kFunction>(rows, columns, result, a);
  } else if constexpr (kFunction == kWhere) {
    Select(rows, columns, result, operands);
  } else if constexpr (kFunction == kFromBool) {
    CopyStrided<uint8_t>(rows, columns, result, a);
  } else if constexpr (IsBinary(kFunction)) {
    const Rows& b = operands[1];
    (a.step == 0   ? Map<kFunction, false, true>
     : b.step == 0 ? Map<kFunction, true, false>
                   : Map<kFunction, true, true>)(rows, columns, result, a, b);
  } else if (kFunction != kCopy || (result.step == 1 && a.step == 1)) {
    Map<kFunction, true, false>(rows, columns, result, a, a);
  } else if (result.step == 1 && a.step == 0) {
    Map<kCopy, false, false>(rows, columns, result, a, a);
  } else {
    CopyStrided<float>(rows, columns, result, a);
  }
}

template <int... kNumbers>
HWY_INLINE auto Choose(Function function,
                       std::integer_sequence<int, kNumbers...> /*all*/) {
  static constexpr auto kTable =
      std::array{&ApplyOne<static_cast<Function>(kNumbers)>...};
  return kTable[static_cast<int>(function)];
}

void ApplyAny(Function function, int64_t rows, int64_t columns,
              const Rows& result, const Rows* operands) {
  using All = std::make_integer_sequence<int, static_cast<int>(kRowMax) + 1>;
  Choose(function, All())(rows, columns, result, operands);
}

void AddUpColumns(const float* input, int64_t rows, int64_t stride,
                  int64_t columns, float scale, float* result) {
  constexpr int64_t kStretch = 64;
  std::fill_n(result, columns, 0.0F);
  for (int64_t first = 0; first < rows; first += kStretch) {
    const int64_t last = std::min(first + kStretch, rows);
    for (int64_t c = 0; c < columns; c += kLanes) {
      const int64_t left = columns - c;
      Vector even = Splat(0), odd = Splat(0);
      int64_t row = first;
      for (; row + 2 <= last; row += 2) {
        even = hn::Add(even, Read(input + row * stride + c, left));
        odd = hn::Add(odd, Read(input + (row + 1) * stride + c, left));
      }
      if (row < last)
        even = hn::Add(even, Read(input + row * stride + c, left));
      const Vector total = hn::Add(Read(result + c, left), hn::Add(even, odd));
      Write(last == rows ? hn::Mul(total, Splat(scale)) : total, result + c,
            left);
    }
  }
}

}  // namespace
}  // namespace wick::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wick::simd {

HWY_EXPORT(ApplyAny);
HWY_EXPORT(AddUpColumns);

void Apply(Function function, int64_t rows, int64_t columns, const Rows& result,
           const Rows* operands) {
  HWY_DYNAMIC_DISPATCH(ApplyAny)(function, rows, columns, result, operands);
}

void SumColumns(const float* input, int64_t rows, int64_t stride,
                int64_t columns, float scale, float* result) {
  HWY_DYNAMIC_DISPATCH(AddUpColumns)
  (input, rows, stride, columns, scale, result);
}

}  // namespace wick::simd
#endif  // HWY_ONCE
