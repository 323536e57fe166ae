#ifndef WICK_PASSES_ANALYSIS_STATISTICS_DISTRIBUTION_H_
#define WICK_PASSES_ANALYSIS_STATISTICS_DISTRIBUTION_H_

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "passes/analysis/report.h"
#include "passes/analysis/statistics/statistics.pb.h"

namespace wick::analysis {

// Sums up a stream of numbers. NaN and infinities are counted, and are no part
// of any other figure.
class Distribution {
 public:
  // It refers to `options`, and is one of `siblings` that share a sample's
  // size.
  Distribution(const StatisticsOptions& options, int64_t siblings);

  void Add(std::span<const double> numbers);

  static std::vector<std::string> Columns(const StatisticsOptions& options);
  std::vector<Cell> Figures() const;
  bool is_sampled() const { return sample_size_ > 0 && finite_ > sample_size_; }

 private:
  void Sample(double number, int64_t seen);

  const StatisticsOptions* options_;
  int64_t count_ = 0;
  int64_t finite_ = 0;
  int64_t zeros_ = 0;
  int64_t nans_ = 0;
  double mean_ = 0;
  double squares_ = 0;  // Of the distances from the mean.
  double magnitudes_ = 0;
  double min_ = std::numeric_limits<double>::infinity();
  double max_ = -std::numeric_limits<double>::infinity();
  int64_t sample_size_ = 0;
  std::vector<double> sample_;
  std::vector<double> first_;
  uint64_t random_ = 1;
};

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_STATISTICS_DISTRIBUTION_H_
