#include "passes/graph/quantize/formats.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "ir/support/status_macros.h"
#include "passes/transform/notes.h"

namespace wick::quantizing {
namespace {

using Options = QuantizeOptions;
using Floats = std::numeric_limits<float>;

constexpr int kMxGroupSize = 32;
constexpr int kMxScaleBits = 8;

absl::Status Require(bool holds, std::string_view message) {
  return holds ? absl::OkStatus() : absl::InvalidArgumentError(message);
}

absl::Status RequireIn(std::string_view name, int64_t value, int64_t low,
                       int64_t high) {
  return Require(
      low <= value && value <= high,
      absl::StrCat(name, " must be from ", low, " to ", high, ", not ", value));
}

Options::Minifloat::Reserved ReservedIn(const Options::Minifloat& options) {
  if (options.has_reserved()) return options.reserved();
  if (options.exponent_bits() >= 5) return Options::Minifloat::TOP_EXPONENT;
  return options.exponent_bits() == 4 && options.mantissa_bits() == 3
             ? Options::Minifloat::TOP_CODE
             : Options::Minifloat::NOTHING;
}

}  // namespace

absl::StatusOr<Format> Format::Of(const Options::Format& options) {
  Format format;
  WICK_RETURN_IF_ERROR(
      options.has_integer()       ? format.ReadInteger(options.integer())
      : options.has_fixed_point() ? format.ReadFixedPoint(options.fixed_point())
      : options.has_minifloat()   ? format.ReadMinifloat(options.minifloat())
      : options.has_mx()
          ? format.ReadMx(options.mx())
          : absl::InvalidArgumentError("a format needs one of integer, "
                                       "fixed_point, minifloat and mx"));
  WICK_RETURN_IF_ERROR(format.ReadBlocks(options));
  return format;
}

absl::Status Format::ReadInteger(const Options::Integer& options) {
  bits_ = options.bits();
  WICK_RETURN_IF_ERROR(RequireIn("bits", bits_, 2, 32));
  WICK_RETURN_IF_ERROR(
      Require(!options.has_zero_point() ||
                  (options.has_scale() && !options.symmetric()),
              "a zero_point needs a scale and `symmetric: false`"));
  name_ = absl::StrCat(options.symmetric() ? "int" : "uint", bits_);
  const double half = std::exp2(bits_ - 1);
  if (!options.has_scale()) {
    quantizer_.scaling =
        options.symmetric() ? ir::scaling::kPeak : ir::scaling::kRange;
    quantizer_.low = options.symmetric() ? 1 - half : 0;
    quantizer_.high = options.symmetric() ? half - 1 : 2 * half - 1;
    return absl::OkStatus();
  }
  WICK_RETURN_IF_ERROR(Require(
      options.scale() >= Floats::min() && options.scale() <= Floats::max(),
      "scale must be a positive number that float32 can hold"));
  WICK_RETURN_IF_ERROR(RequireIn("zero_point", options.zero_point(), 0,
                                 (int64_t{1} << bits_) - 1));
  quantizer_.scale = options.scale();
  quantizer_.low =
      options.symmetric() ? -half : static_cast<double>(-options.zero_point());
  quantizer_.high = quantizer_.low + 2 * half - 1;
  absl::StrAppend(&name_, " with scale ", options.scale());
  return absl::OkStatus();
}

absl::Status Format::ReadFixedPoint(const Options::FixedPoint& options) {
  bits_ = options.bits();
  WICK_RETURN_IF_ERROR(RequireIn("bits", bits_, 1, 32));
  WICK_RETURN_IF_ERROR(
      Require(options.has_fraction_bits(), "fixed_point needs fraction_bits"));
  WICK_RETURN_IF_ERROR(
      RequireIn("fraction_bits", options.fraction_bits(), -64, 64));
  quantizer_.scale = std::exp2(-options.fraction_bits());
  quantizer_.low = options.signed_() ? -std::exp2(bits_ - 1) : 0;
  quantizer_.high = quantizer_.low + std::exp2(bits_) - 1;
  name_ = absl::StrCat(options.signed_() ? "fixed" : "ufixed", bits_, ".",
                       options.fraction_bits());
  return absl::OkStatus();
}

absl::Status Format::ReadMinifloat(const Options::Minifloat& options) {
  const int exponent = options.exponent_bits(),
            mantissa = options.mantissa_bits();
  WICK_RETURN_IF_ERROR(
      Require(options.has_exponent_bits() && options.has_mantissa_bits(),
              "minifloat needs exponent_bits and mantissa_bits"));
  WICK_RETURN_IF_ERROR(RequireIn("exponent_bits", exponent, 1, 8));
  WICK_RETURN_IF_ERROR(RequireIn("mantissa_bits", mantissa, 0, 23));
  const int bias = options.has_exponent_bias() ? options.exponent_bias()
                                               : (1 << (exponent - 1)) - 1;
  WICK_RETURN_IF_ERROR(RequireIn("exponent_bias", bias, -126, 127));
  const Options::Minifloat::Reserved reserved = ReservedIn(options);
  const int64_t steps = int64_t{1} << mantissa;
  const int64_t top_code =
      (steps << exponent) - 1 -
      (reserved == Options::Minifloat::TOP_CODE       ? 1
       : reserved == Options::Minifloat::TOP_EXPONENT ? steps
                                                      : 0);
  const int top_exponent = static_cast<int>(top_code / steps);
  const int64_t significand = top_code % steps + (top_exponent > 0 ? steps : 0);
  quantizer_.high = std::ldexp(static_cast<double>(significand),
                               std::max(top_exponent, 1) - bias - mantissa);
  WICK_RETURN_IF_ERROR(
      Require(quantizer_.high > 0 && quantizer_.high <= Floats::max(),
              "a minifloat's largest number must be positive and fit float32"));
  quantizer_.low = -quantizer_.high;
  quantizer_.mantissa_bits = mantissa;
  quantizer_.min_exponent = 1 - bias;
  if (options.scaled()) quantizer_.scaling = ir::scaling::kPeak;
  bits_ = 1 + exponent + mantissa;
  name_ = absl::StrCat("fp", bits_, "_e", exponent, "m", mantissa);
  if (options.has_exponent_bias()) absl::StrAppend(&name_, " with bias ", bias);
  return absl::OkStatus();
}

absl::Status Format::ReadMx(Options::Mx element) {
  // By the enum's value. INT8 counts steps of 1/64 up to 127/64, as e1m6 with a
  // bias of 1 does.
  constexpr std::pair<int, int> kWidths[] = {{4, 3}, {5, 2}, {2, 3},
                                             {3, 2}, {2, 1}, {1, 6}};
  Options::Minifloat options;
  options.set_exponent_bits(kWidths[element].first);
  options.set_mantissa_bits(kWidths[element].second);
  if (element == Options::INT8) options.set_exponent_bias(1);
  WICK_RETURN_IF_ERROR(ReadMinifloat(options));
  quantizer_.scaling = ir::scaling::kPowerOfTwo;
  name_ = absl::StrCat("mx", absl::AsciiStrToLower(Options::Mx_Name(element)));
  return absl::OkStatus();
}

absl::Status Format::ReadBlocks(const Options::Format& options) {
  if (quantizer_.scaling == ir::scaling::kFixed) {
    return Require(
        options.per() == Options::TENSOR && !options.has_group_size() &&
            !options.has_axis(),
        "this format's scale is fixed, so it takes no per, group_size or axis");
  }
  const bool suggests_groups = options.has_mx() || options.has_group_size();
  per_ = options.has_per() || !suggests_groups ? options.per() : Options::GROUP;
  WICK_RETURN_IF_ERROR(Require(!options.has_axis() || per_ != Options::TENSOR,
                               "an axis needs `per: CHANNEL`, ROW or GROUP"));
  if (options.has_axis()) axis_ = options.axis();
  absl::StrAppend(&name_, " per ",
                  absl::AsciiStrToLower(Options::Granularity_Name(per_)));
  if (per_ != Options::GROUP)
    return Require(!options.has_group_size(),
                   "a group_size needs `per: GROUP`");
  quantizer_.group_size = options.has_mx() && !options.has_group_size()
                              ? kMxGroupSize
                              : options.group_size();
  absl::StrAppend(&name_, " of ", quantizer_.group_size);
  return Require(quantizer_.group_size > 0,
                 "groups need a positive group_size");
}

absl::StatusOr<ir::Quantizer> Format::QuantizerFor(
    const transform::Slot& slot) const {
  ir::Quantizer quantizer = quantizer_;
  const int rank = slot.type.rank();
  if (quantizer.scaling == ir::scaling::kFixed || rank == 0) return quantizer;
  int64_t channel = slot.channel_dim;
  quantizer.dims = slot.row_dims;
  if (axis_) {
    WICK_RETURN_IF_ERROR(RequireIn("axis", *axis_, -rank, rank - 1));
    channel = (*axis_ + rank) % rank;
    quantizer.dims = {channel};
  }
  if (per_ == Options::TENSOR || per_ == Options::CHANNEL) {
    quantizer.dims.clear();
    for (int64_t d = 0; d < rank; ++d) {
      if (per_ == Options::TENSOR || d != channel) quantizer.dims.push_back(d);
    }
  }
  return quantizer;
}

void Format::Describe(const transform::Slot& slot,
                      const ir::Quantizer& quantizer,
                      ir::Metadata& metadata) const {
  using transform::NoteKey;
  metadata[NoteKey(slot.role, transform::kFormatNote)] = name_;
  metadata[NoteKey(slot.role, transform::kBitsNote)] = bits_;
  const std::string overhead = NoteKey(slot.role, transform::kScaleBitsNote);
  metadata.erase(overhead);
  if (quantizer.scaling == ir::scaling::kFixed) return;
  ir::SizeExpr block = 1;
  for (const int64_t d : quantizer.dims) block = block * slot.type.sizes()[d];
  const int64_t length = block.constant().value_or(0),
                group = quantizer.group_size;
  if (length == 0) return;
  const int64_t scales = group == 0 ? 1 : (length + group - 1) / group;
  const int64_t bits =
      quantizer.scaling == ir::scaling::kPowerOfTwo
          ? kMxScaleBits
          : 8 * ir::ByteWidthOf(slot.type.dtype()) +
                (quantizer.scaling == ir::scaling::kRange ? bits_ : 0);
  metadata[overhead] =
      static_cast<double>(scales * bits) / static_cast<double>(length);
}

}  // namespace wick::quantizing
