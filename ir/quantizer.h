#ifndef WICK_IR_QUANTIZER_H_
#define WICK_IR_QUANTIZER_H_

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ir/graph.h"

namespace wick::ir {

// (tensor, the fields of a Quantizer) gives a new tensor of the same type with
// the numbers rounded. Gradients pass through it unchanged.
inline constexpr std::string_view kFakeQuantize = "wick.fake_quantize.default";

// Where a Quantizer's scale comes from.
namespace scaling {

inline constexpr const char* kFixed = "fixed";
// The largest magnitude in a block becomes `high`.
inline constexpr const char* kPeak = "peak";
// A block's range, with zero in it, becomes 0 to `high`.
inline constexpr const char* kRange = "range";
// The power of two that gives the largest magnitude the exponent of `high`.
inline constexpr const char* kPowerOfTwo = "power_of_two";

}  // namespace scaling

// Rounds `x / scale` to a grid, with ties to even, and scales it back.
struct Quantizer {
  static absl::StatusOr<Quantizer> Of(const Node& node);
  std::vector<Operand> OperandsFor(Value* tensor) const;
  absl::Status Check(int64_t rank) const;

  // The order of dimensions that brings `dims` to the end.
  std::vector<int64_t> BlockOrder(int64_t rank) const;

  double low = 0;  // The ends of the grid.
  double high = 0;
  std::string scaling = scaling::kFixed;
  double scale = 1;  // If it is fixed.
  // A block is the elements whose indices differ only in these dimensions, in
  // rising order. A positive `group_size` cuts it into runs of that length.
  std::vector<int64_t> dims;
  int64_t group_size = 0;
  // With these the grid is a floating-point format, and else the integers.
  std::optional<int64_t> mantissa_bits;
  int64_t min_exponent = 0;  // Of a normal number.
};

// The largest finite number of a dtype that can be quantized, or else null.
std::optional<double> LargestOf(DType dtype);

// The arithmetic of a Quantizer, in f32 or f64. `Tensor` has at::Tensor's
// methods, and may compute or record them. `Blocks` has `Peak`, which gives
// each block's largest number, and `Spread`, which hands that to its elements.
template <typename Tensor, typename Blocks>
class Rounding {
 public:
  // `largest` is that of the dtype which is to hold the result.
  Rounding(const Quantizer& quantizer, const Blocks& blocks, double largest)
      : quantizer_(quantizer), blocks_(blocks), largest_(largest) {}

  Tensor operator()(const Tensor& x) const {
    if (quantizer_.scaling == scaling::kFixed) {
      return Bounded(ToGrid(x.div(quantizer_.scale)).mul(quantizer_.scale));
    }
    // No scale could hold an infinity, so it stays, and spoils no neighbour.
    const Tensor finite = x.nan_to_num(0.0, 0.0, 0.0);
    const Tensor rounded = quantizer_.scaling == scaling::kRange
                               ? WithinRange(finite)
                               : AroundZero(finite);
    return Bounded(rounded).sub(finite.sub(x));
  }

 private:
  static constexpr double kLeastScale = std::numeric_limits<float>::min();
  static constexpr double kMaxSharedExponent = 127;

  // floor(log2(x)). The logarithm alone is wrong just below a power of two.
  static Tensor ExponentOf(const Tensor& x) {
    const Tensor nearest = x.log2().round();
    return nearest.add(x.sub(nearest.exp2()).sign().clamp_max(0.0));
  }

  Tensor Bounded(const Tensor& x) const { return x.clamp(-largest_, largest_); }

  Tensor ToGrid(const Tensor& scaled) const {
    const Tensor x = scaled.clamp(quantizer_.low, quantizer_.high);
    if (!quantizer_.mantissa_bits) return x.round();
    const Tensor step =
        ExponentOf(x.abs().clamp_min(std::exp2(quantizer_.min_exponent)))
            .sub(static_cast<double>(*quantizer_.mantissa_bits))
            .exp2();
    return x.div(step).round().mul(step);
  }

  Tensor AroundZero(const Tensor& x) const {
    const Tensor peak = blocks_.Peak(x.abs());
    const Tensor scale = blocks_.Spread(
        quantizer_.scaling == scaling::kPeak
            ? peak.div(quantizer_.high).clamp_min(kLeastScale)
            : ExponentOf(peak.clamp_min(std::exp2(-kMaxSharedExponent)))
                  .sub(std::logb(quantizer_.high))
                  .clamp(-kMaxSharedExponent, kMaxSharedExponent)
                  .exp2());
    return ToGrid(x.div(scale)).mul(scale);
  }

  Tensor WithinRange(const Tensor& x) const {
    const Tensor below = blocks_.Peak(x.neg().clamp_min(0.0));
    const Tensor above = blocks_.Peak(x.clamp_min(0.0));
    // In halves, since the width of the range could overflow.
    const Tensor step = below.mul(0.5)
                            .add(above.mul(0.5))
                            .div(quantizer_.high / 2)
                            .clamp_min(kLeastScale);
    const Tensor zero = blocks_.Spread(below.div(step).round());
    const Tensor scale = blocks_.Spread(step);
    const Tensor level = x.div(scale).round().add(zero);
    return level.clamp(0.0, quantizer_.high).sub(zero).mul(scale);
  }

  const Quantizer& quantizer_;
  const Blocks& blocks_;
  double largest_;
};

}  // namespace wick::ir

#endif  // WICK_IR_QUANTIZER_H_
