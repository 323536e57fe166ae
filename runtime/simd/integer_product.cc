#include "runtime/simd/integer_product.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

// clang-format off
#include "runtime/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/simd/integer_product.cc"
#include "hwy/foreach_target.h"
#include "runtime/simd/tile-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace wick::simd::HWY_NAMESPACE {
namespace {

using Sums = hn::Vec<Ints>;
using Bytes = hn::Repartition<uint8_t, Ints>;
using SignedBytes = hn::Repartition<int8_t, Ints>;

constexpr bool kHasQuads = !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3_DL;
// Without that instruction, the steps between take registers.
constexpr int kRowsAtOnce = kHasQuads ? kTileRows : 5;
constexpr int64_t kQuadBytes = kPanel * 4;

HWY_INLINE Sums AddQuads(hn::Vec<Bytes> input, hn::Vec<SignedBytes> weights,
                         Sums sums) {
  if constexpr (kHasQuads) {
    return hn::SumOfMulQuadAccumulate(Ints(), input, weights, sums);
  }
  const hn::Repartition<int16_t, Ints> pairs;
  sums = hn::Add(sums,
                 hn::WidenMulPairwiseAdd(
                     Ints(), hn::SatWidenMulPairwiseAdd(pairs, input, weights),
                     hn::Set(pairs, 1)));
#if HWY_ARCH_X86
  // GCC would otherwise make a tile's products before any of its sums, and run
  // out of registers.
  asm volatile("" : "+v"(sums.raw));
#endif
  return sums;
}

template <int kRows, int kVectors>
struct Kernel {
  static HWY_NOINLINE void Run(const IntegerProduct& product, int64_t row,
                               int64_t column, const int8_t* ahead,
                               int64_t ahead_step) {
    const int64_t length = product.quads * 4;
    const int8_t* weights = product.panels + column * length;
    const uint8_t* input = product.input + row * length;
    Sums sums[kRows * kVectors];
    HWY_UNROLL(24)
    for (Sums& sum : sums) sum = hn::Zero(Ints());
    for (int64_t k = 0; k < length; k += 4, weights += kQuadBytes) {
      HWY_UNROLL(4)
      for (int64_t byte = 0; byte < kQuadBytes; byte += 64) {
        __builtin_prefetch(ahead + byte, 0, 2);
      }
      ahead += ahead_step;
      hn::Vec<SignedBytes> quads[kVectors];
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        quads[v] = hn::LoadU(SignedBytes(), weights + v * kLanes * 4);
      }
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        int32_t quad;
        std::memcpy(&quad, input + r * length + k, sizeof(quad));
        const auto bytes = hn::BitCast(Bytes(), hn::Set(Ints(), quad));
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          Sums& sum = sums[r * kVectors + v];
          sum = AddQuads(bytes, quads[v], sum);
        }
      }
    }
    const Epilogue epilogue = product.epilogue;
    HWY_UNROLL(24)
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int64_t r = row + i / kVectors, c = column + i % kVectors * kLanes;
      const RowScale& scale = product.row_scales[r];
      const Sums exact =
          hn::Sub(sums[i], hn::Mul(hn::Set(Ints(), scale.zero),
                                   hn::LoadU(Ints(), product.column_sums + c)));
      Finish(
          hn::Mul(hn::Mul(hn::ConvertTo(Floats(), exact), Splat(scale.scale)),
                  Read(product.column_scales + c)),
          epilogue, c, product.output, r * product.output_stride + c,
          product.columns - c);
    }
  }
};

void MultiplyBytes(const IntegerProduct& product) {
  const RowTiles tiles(product.rows, kRowsAtOnce);
  const int64_t ahead_step = (kQuadBytes + tiles.count - 1) / tiles.count;
  for (int64_t column = 0; column < product.columns; column += kPanel) {
    const int8_t* ahead =
        product.panels + (column + kPanel) * product.quads * 4;
    for (int64_t tile = 0, row = 0; tile < tiles.count; ++tile) {
      KernelFor<Kernel, kRowsAtOnce>(
          tiles.size(tile), std::min(kPanel, product.columns - column))(
          product, row, column, ahead, ahead_step);
      ahead += product.quads * ahead_step;
      row += tiles.size(tile);
    }
  }
  ActivateStored(product.epilogue.activation, product.output, product.rows,
                 product.output_stride, product.columns);
}

RowScale Quantize(const float* row, int64_t length, uint8_t* bytes) {
  Vector lows = Splat(0), highs = Splat(0), spoilt = Splat(0);
  for (int64_t k = 0; k < length; k += kLanes) {
    const Vector x = Read(row + k, length - k);
    lows = hn::Min(lows, x);
    highs = hn::Max(highs, x);
    spoilt = hn::Or(spoilt, hn::Sub(x, x));
  }
  if (!hn::AllFalse(Floats(), hn::IsNaN(spoilt))) {
    std::fill_n(bytes, length, 0);
    return {std::numeric_limits<float>::quiet_NaN(), 0};
  }
  const float low = hn::ReduceMin(Floats(), lows);
  const float scale = std::max(hn::ReduceMax(Floats(), highs) / 255 - low / 255,
                               std::numeric_limits<float>::min());
  const auto zero = static_cast<int32_t>(std::lrint(-low / scale));
  const Vector inverse = Splat(1 / scale);
  const hn::Rebind<uint8_t, Ints> narrow;
  for (int64_t k = 0; k < length; k += kLanes) {
    const Sums steps =
        hn::NearestInt(hn::Mul(Read(row + k, length - k), inverse));
    const auto rounded =
        hn::DemoteTo(narrow, hn::Add(steps, hn::Set(Ints(), zero)));
    if (k + kLanes <= length) {
      hn::StoreU(rounded, narrow, bytes + k);
    } else {
      hn::StoreN(rounded, narrow, bytes + k, length - k);
    }
  }
  return {scale, zero};
}

}  // namespace
}  // namespace wick::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wick::simd {

HWY_EXPORT(MultiplyBytes);
HWY_EXPORT(Quantize);

RowScale QuantizeRow(const float* row, int64_t length, uint8_t* bytes) {
  return HWY_DYNAMIC_DISPATCH(Quantize)(row, length, bytes);
}

void Multiply(const IntegerProduct& product) {
  HWY_DYNAMIC_DISPATCH(MultiplyBytes)(product);
}

}  // namespace wick::simd
#endif  // HWY_ONCE
