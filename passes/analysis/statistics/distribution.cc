#include "passes/analysis/statistics/distribution.h"

#include <algorithm>
#include <cmath>

#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"

namespace wick::analysis {
namespace {

constexpr int64_t kLeastSample = 256;

// Between the two nearest numbers, as `torch.quantile` has it.
double Quantile(const std::vector<double>& sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(sorted[below],
                   sorted[std::min(below + 1, sorted.size() - 1)],
                   place - std::floor(place));
}

}  // namespace

Distribution::Distribution(const StatisticsOptions& options, int64_t siblings)
    : options_(&options) {
  if (!options.quantiles().empty()) {
    sample_size_ = std::max(options.sample_size() / siblings, kLeastSample);
  }
}

// Each number so far has the same chance to be in the sample.
void Distribution::Sample(double number, int64_t seen) {
  if (seen < sample_size_) return sample_.push_back(number);
  // Knuth's linear congruential generator, of which the high bits are used.
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;
  const uint64_t place =
      absl::Uint128High64(absl::uint128(random_) * (seen + 1));
  if (place < sample_.size()) sample_[place] = number;
}

void Distribution::Add(std::span<const double> numbers) {
  const size_t wanted =
      std::min(options_->values() - first_.size(), numbers.size());
  first_.insert(first_.end(), numbers.begin(), numbers.begin() + wanted);
  count_ += std::ssize(numbers);
  int64_t finite = 0;
  double sum = 0;
  for (const double number : numbers) {
    if (!std::isfinite(number)) {
      nans_ += std::isnan(number);
      continue;
    }
    if (sample_size_ > 0) Sample(number, finite_ + finite);
    ++finite;
    zeros_ += number == 0;
    sum += number;
    magnitudes_ += std::abs(number);
    min_ = std::min(min_, number);
    max_ = std::max(max_, number);
  }
  if (finite == 0) return;
  // Squares are taken around each part's own mean, so that nothing cancels.
  const double mean = sum / static_cast<double>(finite);
  for (const double number : numbers) {
    if (std::isfinite(number)) squares_ += (number - mean) * (number - mean);
  }
  const double share =
      static_cast<double>(finite) / static_cast<double>(finite_ + finite);
  const double shift = mean - mean_;
  squares_ += shift * shift * static_cast<double>(finite_) * share;
  mean_ += shift * share;
  finite_ += finite;
}

std::vector<std::string> Distribution::Columns(
    const StatisticsOptions& options) {
  std::vector<std::string> columns = {"count",    "min", "max",      "mean",
                                      "variance", "std", "mean_abs", "zeros",
                                      "nan",      "inf"};
  if (options.has_sigmas())
    columns.insert(columns.end(), {"sigma_low", "sigma_high"});
  columns.reserve(columns.size() + options.quantiles_size() + 1);
  for (const double share : options.quantiles())
    columns.push_back(absl::StrCat("q", share));
  if (options.values() > 0) columns.emplace_back("values");
  return columns;
}

std::vector<Cell> Distribution::Figures() const {
  const auto count = static_cast<double>(finite_);
  const double variance = squares_ / std::max(count - 1, 1.0),
               deviation = std::sqrt(variance);
  const auto from = [&](int64_t least, double figure) {
    return finite_ >= least ? Cell(figure) : Cell();
  };
  std::vector<Cell> figures = {count_,
                               from(1, min_),
                               from(1, max_),
                               from(1, mean_),
                               from(2, variance),
                               from(2, deviation),
                               from(1, magnitudes_ / std::max(count, 1.0)),
                               zeros_,
                               nans_,
                               count_ - finite_ - nans_};
  if (options_->has_sigmas()) {
    const double reach = options_->sigmas() * deviation;
    figures.insert(figures.end(),
                   {from(2, mean_ - reach), from(2, mean_ + reach)});
  }
  std::vector<double> sorted = sample_;
  std::ranges::sort(sorted);
  figures.reserve(figures.size() + options_->quantiles_size() + 1);
  for (const double share : options_->quantiles()) {
    figures.push_back(sorted.empty() ? Cell() : Quantile(sorted, share));
  }
  if (options_->values() > 0)
    figures.emplace_back(Cell::List(first_.begin(), first_.end()));
  return figures;
}

}  // namespace wick::analysis
