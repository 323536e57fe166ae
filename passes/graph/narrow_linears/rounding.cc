#include "passes/graph/narrow_linears/rounding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

namespace wick {
namespace {

template <typename Element>
ir::Weight WeightOf(std::vector<Element> numbers, ir::DType dtype,
                    const std::vector<int64_t>& sizes) {
  auto owner = std::make_shared<std::vector<Element>>(std::move(numbers));
  std::vector<int64_t> strides(sizes.size(), 1);
  if (sizes.size() == 2) strides[0] = sizes[1];
  const std::string_view storage(reinterpret_cast<const char*>(owner->data()),
                                 owner->size() * sizeof(Element));
  return {ir::Type::Tensor(dtype, {sizes.begin(), sizes.end()}),
          ir::MakeWeightData({dtype, sizes, strides, 0, storage, owner})};
}

// Calls `round` on a copy of each row, which it replaces with the rounded
// numbers. Returns the relative error.
template <typename Round>
double RoundRows(const ir::HostTensor& matrix, Round round) {
  const float* first =
      reinterpret_cast<const float*>(matrix.storage.data()) + matrix.offset;
  std::vector<float> row(matrix.sizes[1]);
  double errors = 0, squares = 0;
  for (int64_t r = 0; r < matrix.sizes[0]; ++r) {
    auto original = [&](size_t k) {
      return first[r * matrix.strides[0] + k * matrix.strides[1]];
    };
    for (size_t k = 0; k < row.size(); ++k) row[k] = original(k);
    round(row);
    for (size_t k = 0; k < row.size(); ++k) {
      const double number = original(k), error = row[k] - number;
      errors += error * error;
      squares += number * number;
    }
  }
  return errors == 0 ? 0 : std::sqrt(errors / squares);
}

}  // namespace

std::optional<Rounded> RoundToInt8(const ir::HostTensor& matrix) {
  std::vector<int8_t> steps;
  std::vector<float> scales;
  steps.reserve(matrix.sizes[0] * matrix.sizes[1]);
  const double error = RoundRows(matrix, [&](std::vector<float>& row) {
    // Without VNNI, a CPU adds two products in 16 bits. So the sum of each pair
    // of neighbours must fit the range too.
    float largest = 0;
    for (size_t k = 0; k < row.size(); ++k) {
      largest = std::max({largest, std::abs(row[k]),
                          k % 2 == 1 ? std::abs(row[k - 1] + row[k]) : 0});
    }
    const float scale = scales.emplace_back(
        std::max(largest / 127, std::numeric_limits<float>::min()));
    for (float& number : row) {
      const float step = std::rint(number / scale);
      steps.push_back(static_cast<int8_t>(std::isfinite(step) ? step : 0));
      number = step * scale;
    }
  });
  if (!std::isfinite(error)) return std::nullopt;
  return Rounded{
      WeightOf(std::move(steps), ir::DType::kI8, matrix.sizes),
      WeightOf(std::move(scales), ir::DType::kF32, {matrix.sizes[0]}), error};
}

std::optional<Rounded> RoundToBfloat16(const ir::HostTensor& matrix) {
  std::vector<uint16_t> halves;
  halves.reserve(matrix.sizes[0] * matrix.sizes[1]);
  const double error = RoundRows(matrix, [&](std::vector<float>& row) {
    for (float& number : row) {
      const auto bits = std::bit_cast<uint32_t>(number);
      const uint32_t nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
      halves.push_back(nearest_even);
      number = std::bit_cast<float>(nearest_even << 16);
    }
  });
  if (!std::isfinite(error)) return std::nullopt;
  return Rounded{WeightOf(std::move(halves), ir::DType::kBF16, matrix.sizes),
                 std::nullopt, error};
}

}  // namespace wick
