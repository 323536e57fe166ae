#include "ir/quantizer.h"

#include <algorithm>
#include <functional>

#include "ir/support/status_macros.h"

namespace wick::ir {
namespace {

constexpr double kMaxFloat = std::numeric_limits<float>::max();

absl::Status Malformed() {
  return absl::InvalidArgumentError(
      "the arguments of wick.fake_quantize describe no number format");
}

}  // namespace

absl::StatusOr<Quantizer> Quantizer::Of(const Node& node) {
  const std::vector<Operand>& given = node.operands();
  if (given.size() != 9 || !given[0].value() || node.results().size() != 1 ||
      !given[0].value()->type().is_tensor() ||
      !LargestOf(given[0].value()->type().dtype()) || !given[1].AsReal() ||
      !given[2].AsReal() || !given[3].As<std::string>() || !given[4].AsReal() ||
      !given[5].AsInts() || !given[6].As<int64_t>() ||
      !(given[7].is_none() || given[7].As<int64_t>()) ||
      !given[8].As<int64_t>()) {
    return Malformed();
  }
  Quantizer quantizer = {*given[1].AsReal(),          *given[2].AsReal(),
                         *given[3].As<std::string>(), *given[4].AsReal(),
                         *given[5].AsInts(),          *given[6].As<int64_t>()};
  if (!given[7].is_none()) quantizer.mantissa_bits = *given[7].As<int64_t>();
  quantizer.min_exponent = *given[8].As<int64_t>();
  WICK_RETURN_IF_ERROR(quantizer.Check(given[0].value()->type().rank()));
  return quantizer;
}

std::vector<Operand> Quantizer::OperandsFor(Value* tensor) const {
  return {tensor,      low,
          high,        scaling,
          scale,       Operand::List(dims.begin(), dims.end()),
          group_size,  mantissa_bits ? Operand(*mantissa_bits) : Operand(),
          min_exponent};
}

absl::Status Quantizer::Check(int64_t rank) const {
  const bool is_fixed = scaling == scaling::kFixed;
  const bool is_known = is_fixed || scaling == scaling::kPeak ||
                        scaling == scaling::kRange ||
                        scaling == scaling::kPowerOfTwo;
  const bool has_range = -kMaxFloat <= low && low < high && high <= kMaxFloat &&
                         scale > 0 && (is_fixed || high > 0);
  const bool has_blocks =
      group_size >= 0 && group_size <= std::numeric_limits<int32_t>::max() &&
      std::ranges::adjacent_find(dims, std::greater_equal()) == dims.end() &&
      (dims.empty() || (dims.front() >= 0 && dims.back() < rank));
  return is_known && has_range && has_blocks ? absl::OkStatus() : Malformed();
}

std::vector<int64_t> Quantizer::BlockOrder(int64_t rank) const {
  std::vector<int64_t> order;
  for (int64_t d = 0; d < rank; ++d) {
    if (std::ranges::count(dims, d) == 0) order.push_back(d);
  }
  order.insert(order.end(), dims.begin(), dims.end());
  return order;
}

std::optional<double> LargestOf(DType dtype) {
  if (dtype == DType::kF16) return 65504.0;
  if (dtype == DType::kBF16) return 0x1.fep127;
  if (dtype == DType::kF32) return kMaxFloat;
  if (dtype == DType::kF64) return std::numeric_limits<double>::max();
  return std::nullopt;
}

}  // namespace wick::ir
