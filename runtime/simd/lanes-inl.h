// Functions of whole vectors. Highway includes this once for each target.
#if defined(WICK_RUNTIME_SIMD_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WICK_RUNTIME_SIMD_LANES_INL_H_
#undef WICK_RUNTIME_SIMD_LANES_INL_H_
#else
#define WICK_RUNTIME_SIMD_LANES_INL_H_
#endif

#include <cstdint>
#include <numbers>

#include "hwy/highway.h"
#include "runtime/simd/rows.h"

HWY_BEFORE_NAMESPACE();
namespace wick::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector Splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector Read(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void Write(Vector value, float* to) {
  hn::StoreU(value, Floats(), to);
}
// These touch no more than `count` elements.
HWY_INLINE Vector Read(const float* from, int64_t count) {
  return count >= kLanes ? Read(from) : hn::LoadN(Floats(), from, count);
}
HWY_INLINE void Write(Vector value, float* to, int64_t count) {
  if (count >= kLanes) return Write(value, to);
  hn::StoreN(value, Floats(), to, count);
}

// These keep a NaN in `x`. On x86, it is the second operand that survives.
HWY_INLINE Vector AtLeast(Vector x, Vector least) {
  if (HWY_ARCH_X86) return hn::Max(least, x);
  return hn::IfThenElse(hn::Lt(x, least), least, x);
}
HWY_INLINE Vector AtMost(Vector x, Vector most) {
  if (HWY_ARCH_X86) return hn::Min(most, x);
  return hn::IfThenElse(hn::Gt(x, most), most, x);
}
HWY_INLINE Vector Maximum(Vector a, Vector b) {
  return hn::IfThenElse(hn::IsNaN(b), b, AtLeast(a, b));
}
HWY_INLINE Vector Minimum(Vector a, Vector b) {
  return hn::IfThenElse(hn::IsNaN(b), b, AtMost(a, b));
}
HWY_INLINE Vector Relu(Vector x) { return AtLeast(x, Splat(0)); }
HWY_INLINE Vector Relu6(Vector x) { return AtMost(Relu(x), Splat(6)); }
HWY_INLINE Vector Hardswish(Vector x) {
  const Vector gate = hn::MulAdd(x, Splat(1.0F / 6), Splat(0.5F));
  return hn::Mul(x, AtMost(Relu(gate), Splat(1)));
}

// Splits e^x into 2^power * (1 + the result), for a moderate x.
HWY_INLINE Vector SplitExponential(Vector x, hn::Vec<Ints>& power) {
  constexpr float kLn2High = 0x1.62e4p-1F;  // Its small multiples are exact.
  constexpr float kLn2Low = std::numbers::ln2 - kLn2High;
  power = hn::NearestInt(hn::Mul(x, Splat(std::numbers::log2e_v<float>)));
  const Vector n = hn::ConvertTo(Floats(), power);
  const Vector r =
      hn::NegMulAdd(n, Splat(kLn2Low), hn::NegMulAdd(n, Splat(kLn2High), x));
  Vector series = hn::MulAdd(r, Splat(1.0F / 5040), Splat(1.0F / 720));
  series = hn::MulAdd(series, r, Splat(1.0F / 120));
  series = hn::MulAdd(series, r, Splat(1.0F / 24));
  series = hn::MulAdd(series, r, Splat(1.0F / 6));
  series = hn::MulAdd(series, r, Splat(0.5F));
  return hn::MulAdd(series, hn::Mul(r, r), r);
}

HWY_INLINE Vector PowerOfTwo(hn::Vec<Ints> power) {
  return hn::BitCast(Floats(),
                     hn::ShiftLeft<23>(hn::Add(power, hn::Set(Ints(), 127))));
}

HWY_INLINE Vector Exponential(Vector x) {
  hn::Vec<Ints> power;
  const Vector rest =
      SplitExponential(AtMost(AtLeast(x, Splat(-105)), Splat(89)), power);
  // Two factors reach the subnormal numbers and infinity.
  const auto half = hn::ShiftRight<1>(power);
  const Vector first = PowerOfTwo(half);
  return hn::Mul(hn::MulAdd(rest, first, first),
                 PowerOfTwo(hn::Sub(power, half)));
}

// For x <= 0. What would be subnormal, and so slow to multiply, is zero.
HWY_INLINE Vector SmallExponential(Vector x) {
  hn::Vec<Ints> power;
  const Vector rest = SplitExponential(x, power);
  const Vector scale = PowerOfTwo(power);
  return hn::IfThenZeroElse(hn::Lt(x, Splat(-87)),
                            hn::MulAdd(rest, scale, scale));
}

HWY_INLINE Vector HyperbolicTangent(Vector x) {
  hn::Vec<Ints> power;
  const Vector size = AtMost(hn::Abs(x), Splat(10));
  const Vector rest = SplitExponential(hn::Add(size, size), power);
  const Vector scale = PowerOfTwo(power);
  const Vector less_one = hn::MulAdd(rest, scale, hn::Sub(scale, Splat(1)));
  return hn::CopySign(hn::Div(less_one, hn::Add(less_one, Splat(2))), x);
}

// scale * sigmoid(x)
HWY_INLINE Vector Gated(Vector scale, Vector x) {
  return hn::Div(scale, hn::Add(Splat(1), Exponential(hn::Neg(x))));
}

// With formula 7.1.26 of Abramowitz and Stegun for erfc, as in LibTorch.
HWY_INLINE Vector Gelu(Vector x) {
  const Vector z = hn::Mul(hn::Abs(x), Splat(std::numbers::sqrt2_v<float> / 2));
  const Vector t =
      hn::Div(Splat(1), hn::MulAdd(z, Splat(0.3275911F), Splat(1)));
  Vector sum = hn::MulAdd(t, Splat(1.061405429F / 2), Splat(-1.453152027F / 2));
  sum = hn::MulAdd(sum, t, Splat(1.421413741F / 2));
  sum = hn::MulAdd(sum, t, Splat(-0.284496736F / 2));
  sum = hn::MulAdd(sum, t, Splat(0.254829592F / 2));
  const Vector tail =
      hn::Mul(hn::Mul(sum, t), SmallExponential(hn::Mul(z, hn::Neg(z))));
  return hn::Mul(
      x, hn::IfThenElse(hn::Lt(x, Splat(0)), tail, hn::Sub(Splat(1), tail)));
}

HWY_INLINE Vector GeluTanh(Vector x) {
  constexpr float kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return Gated(x,
               hn::Mul(x, hn::MulAdd(hn::Mul(x, x), Splat(kSlope * 0.044715F),
                                     Splat(kSlope))));
}

// Kernels apply the cheap activations in their registers, with this.
template <size_t kCount>
HWY_INLINE void ActivateHeld(Function activation, Vector (&sums)[kCount]) {
  if (activation == Function::kRelu) {
    HWY_UNROLL(24)
    for (Vector& sum : sums) sum = Relu(sum);
  } else if (activation == Function::kRelu6) {
    HWY_UNROLL(24)
    for (Vector& sum : sums) sum = Relu6(sum);
  } else if (activation == Function::kHardswish) {
    HWY_UNROLL(24)
    for (Vector& sum : sums) sum = Hardswish(sum);
  }
}

// They apply the others to what they have stored, with this.
HWY_INLINE void ActivateStored(Function activation, float* data, int64_t rows,
                               int64_t stride, int64_t columns) {
  using enum Function;
  if (activation == kCopy || activation == kRelu || activation == kRelu6 ||
      activation == kHardswish) {
    return;
  }
  const Rows stored{data, stride};
  Apply(activation, rows, columns, stored, &stored);
}

// Ends `count` sums that start at channel `column`, and at `offset` in the
// output.
HWY_INLINE void Finish(Vector sums, const Epilogue& epilogue, int64_t column,
                       float* output, int64_t offset, int64_t count) {
  if (epilogue.bias) sums = hn::Add(sums, Read(epilogue.bias + column, count));
  if (epilogue.residual) {
    sums = hn::Add(sums, Read(epilogue.residual + offset, count));
  }
  Vector held[] = {sums};
  ActivateHeld(epilogue.activation, held);
  Write(held[0], output + offset, count);
}

}  // namespace wick::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WICK_RUNTIME_SIMD_LANES_INL_H_
