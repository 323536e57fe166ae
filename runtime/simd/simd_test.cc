// Each kernel against plain loops, on every instruction set that this CPU has.

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "runtime/simd/attention.h"
#include "runtime/simd/integer_product.h"
#include "runtime/simd/product.h"
#include "runtime/simd/rows.h"
#include "runtime/simd/window.h"
#include "runtime/simd/winograd.h"

// clang-format off
#include "runtime/simd/targets.h"
#include "hwy/targets.h"
// clang-format on

namespace wick::simd {
namespace {

using Numbers = std::vector<float>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

class SimdTest : public testing::TestWithParam<int64_t> {
 protected:
  SimdTest() { hwy::SetSupportedTargetsForTest(GetParam()); }
  ~SimdTest() override { hwy::SetSupportedTargetsForTest(0); }

  Numbers Random(int64_t count) {
    Numbers numbers(count);
    std::ranges::generate(numbers, [&] { return normal_(random_); });
    return numbers;
  }

  // [depth][columns] as panels, with `group` rows side by side.
  template <typename T>
  static std::vector<T> Pack(const std::vector<T>& matrix, int64_t columns,
                             int64_t group = 1) {
    const int64_t width = PanelWidth(), depth = std::ssize(matrix) / columns;
    std::vector<T> panels((columns + width - 1) / width * width * depth);
    for (int64_t i = 0; i < std::ssize(matrix); ++i) {
      const int64_t k = i / columns, c = i % columns;
      panels[c / width * width * depth +
             (k / group * width + c % width) * group + k % group] = matrix[i];
    }
    return panels;
  }

  std::mt19937 random_{1};
  std::normal_distribution<float> normal_;
};

TEST_P(SimdTest, FunctionsAreAccurateOverTheWholeRange) {
  Numbers inputs = {0,     kInfinity, -kInfinity, kNan,
                    88.7F, 88.8F,     -100,       -104.5F};
  for (int step = -1400; step < 1200; ++step) {
    inputs.push_back(std::pow(1.073F, step) * (step % 2 == 0 ? 1 : -1));
  }
  const std::pair<Function, std::function<double(double)>> cases[] = {
      {Function::kExp, [](double x) { return std::exp(x); }},
      {Function::kLog, [](double x) { return std::log(x); }},
      {Function::kTanh, [](double x) { return std::tanh(x); }},
      {Function::kRsqrt, [](double x) { return 1 / std::sqrt(x); }},
      {Function::kSigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }}};
  for (const auto& [function, exact] : cases) {
    Numbers results(inputs.size());
    const Rows operand{inputs.data()};
    Apply(function, 1, std::ssize(inputs), {results.data()}, &operand);
    for (size_t i = 0; i < inputs.size(); ++i) {
      SCOPED_TRACE(testing::Message()
                   << static_cast<int>(function) << " of " << inputs[i]);
      const auto wanted = static_cast<float>(exact(inputs[i]));
      if (std::isfinite(wanted)) {
        ASSERT_NEAR(results[i], wanted, std::abs(wanted) * 5e-7 + 1e-38);
      } else {
        ASSERT_TRUE(std::isnan(wanted) ? std::isnan(results[i])
                                       : results[i] == wanted);
      }
    }
  }
}

TEST_P(SimdTest, TheLargestOfARowIsNanWhereverThatStands) {
  for (int64_t place = 0; place < 75; ++place) {
    Numbers row = Random(75);
    const Rows operand{row.data()};
    float largest = 0;
    Apply(Function::kRowMax, 1, place + 1, {&largest}, &operand);
    EXPECT_EQ(largest, *std::max_element(row.begin(), row.begin() + place + 1));
    row[place] = kNan;
    Apply(Function::kRowMax, 1, 75, {&largest}, &operand);
    EXPECT_TRUE(std::isnan(largest));
  }
}

TEST_P(SimdTest, MultipliesEveryShapeOfTile) {
  const int64_t half = LongestSegment() - 1, depth = 2 * half;
  const Segment segments[] = {{0, half}, {half, half}};
  for (int64_t rows = 1; rows <= 7; ++rows) {
    for (int64_t columns = 1; columns < PanelWidth() + 6; columns += 3) {
      const Numbers input = Random(rows * depth),
                    weights = Random(depth * columns), bias = Random(columns),
                    residual = Random(rows * columns),
                    panels = Pack(weights, columns);
      std::vector<int64_t> offsets(rows);
      for (int64_t r = 0; r < rows; ++r) offsets[r] = r * depth;
      Numbers output(rows * columns + 1, 7);
      Multiply(Product{input.data(),
                       offsets,
                       segments,
                       panels.data(),
                       false,
                       columns,
                       output.data(),
                       columns,
                       {bias.data(), residual.data(), Function::kRelu}});
      for (int64_t i = 0; i < rows * columns; ++i) {
        double sum = bias[i % columns] + residual[i];
        for (int64_t k = 0; k < depth; ++k) {
          sum += input[i / columns * depth + k] *
                 weights[k * columns + i % columns];
        }
        ASSERT_NEAR(output[i], std::max(sum, 0.0), 1e-3);
      }
      ASSERT_EQ(output.back(), 7);
    }
  }
}

TEST_P(SimdTest, MultipliesIntegersExactlyUpToTheLargestPairs) {
  constexpr int64_t kRows = 7, kDepth = 12;
  const int64_t columns = PanelWidth() + 3;
  std::vector<int8_t> weights(kDepth * columns);
  std::vector<int32_t> sums(2 * PanelWidth());
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const int first = 1 + i % columns, sign = i % columns % 2 == 0 ? 1 : -1;
    const int weight =
        sign * (i / columns % 2 == 0 ? first : kLargestPair - first);
    weights[i] = static_cast<int8_t>(weight);
    sums[i % columns] += weight;
  }
  Numbers input(kRows * kDepth, 250);
  std::vector<uint8_t> bytes(input.size());
  std::vector<RowScale> scales(kRows);
  for (int64_t r = 0; r < kRows; ++r) {
    input[r * kDepth + r] = -5;
    scales[r] = QuantizeRow(&input[r * kDepth], kDepth, &bytes[r * kDepth]);
  }
  const std::vector<int8_t> panels = Pack(weights, columns, 4);
  const Numbers column_scales(sums.size(), 2);
  Numbers output(kRows * columns);
  Multiply(IntegerProduct{bytes.data(),
                          scales.data(),
                          kRows,
                          kDepth / 4,
                          panels.data(),
                          column_scales.data(),
                          sums.data(),
                          columns,
                          output.data(),
                          columns,
                          {}});
  for (int64_t i = 0; i < std::ssize(output); ++i) {
    ASSERT_FLOAT_EQ(output[i],
                    2 * (250.0F * sums[i % columns] - 255.0F * weights[i]));
  }
}

TEST_P(SimdTest, WinogradAgreesWithASlidingWindow) {
  constexpr int64_t kChannels = 19, kHeight = 7, kWidth = 10;
  const Numbers image = Random(kHeight * kWidth * kChannels),
                filters = Random(9 * kChannels);
  Numbers slid(image.size());
  const Window window{{kHeight, kHeight, 3, 1, 1, 1},
                      {kWidth, kWidth, 3, 1, 1, 1},
                      kChannels,
                      image.data(),
                      slid.data()};
  for (int64_t y = 0; y < kHeight; ++y)
    ConvolveDepthwise(window, y, filters.data(), {});
  for (int size : {2, 4}) {
    Numbers weights(36 * kChannels), points(weights.size()),
        output(image.size());
    FiltersToPoints(size, filters.data(), kChannels, weights.data(), kChannels);
    for (int64_t y = 0; y < kHeight; y += size) {
      for (int64_t x = 0; x < kWidth; x += size) {
        InputToPoints({size, y - 1, x - 1, kHeight, kWidth, kChannels,
                       points.data(), kChannels},
                      image.data());
        std::ranges::transform(points, weights, points.begin(),
                               std::multiplies());
        ASSERT_TRUE(PointsToOutput(
            {size, y, x, kHeight, kWidth, kChannels, points.data(), kChannels},
            {}, output.data()));
      }
    }
    for (size_t i = 0; i < output.size(); ++i)
      ASSERT_NEAR(output[i], slid[i], 2e-5);
  }
}

TEST_P(SimdTest, QueriesAttendTogetherAsTheyDoAlone) {
  constexpr int64_t kKeys = 70, kDepth = 21;
  const int64_t queries = PanelWidth() - 1;
  const Numbers query = Random(queries * kDepth), key = Random(kKeys * kDepth),
                value = Random(kKeys * kDepth), mask = Random(kKeys * queries);
  Numbers together(query.size()), alone(kDepth),
      scratch((kKeys + kDepth) * PanelWidth());
  Attention work{
      queries,    kKeys,        kDepth,          0.2F,   3,      query.data(),
      key.data(), value.data(), together.data(), kDepth, kDepth, kDepth,
      kDepth,     mask.data(),  queries,         1};
  Attend(work, scratch.data());
  work.queries = 1;
  work.output = alone.data();
  for (int64_t q = 0; q < queries;
       ++q, work.query += kDepth, ++work.mask, ++work.last_key) {
    Attend(work, scratch.data());
    for (int64_t d = 0; d < kDepth; ++d)
      ASSERT_NEAR(together[q * kDepth + d], alone[d], 1e-5);
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, SimdTest,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) {
                           return hwy::TargetName(target.param);
                         });

}  // namespace
}  // namespace wick::simd
