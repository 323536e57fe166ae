#ifndef WICK_PASSES_ANALYSIS_DIFF_OBSERVATIONS_H_
#define WICK_PASSES_ANALYSIS_DIFF_OBSERVATIONS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "passes/analysis/call_values.h"

// Pairs up what two programs showed in a run, and finds where they first part.
namespace wick::analysis {

// Tensors that were seen together.
struct Observation {
  struct Tensor {
    std::string name;
    std::string type;  // With its sizes, as text.
    std::vector<int64_t> sizes;
    size_t id;  // For `Measure`.
  };

  const CallValues* values = nullptr;  // Null for results and state.
  std::vector<Tensor> tensors;
};

struct Difference {
  bool is_comparable = true;  // Their shapes are the same.
  int64_t elements = 0;
  int64_t mismatched = 0;
  double max_abs = 0;
  double relative = 0;  // The norm of the difference, over that of the first.

  bool agrees() const { return is_comparable && mismatched == 0; }
};

using Measure = std::function<Difference(const Observation::Tensor&,
                                         const Observation::Tensor&)>;

struct Comparison {
  const CallValues* values = nullptr;
  int64_t call = 0;  // The number of earlier calls of that module in this run.
  std::string name;
  // Null if the programs differ in another way, which `remark` then gives.
  std::optional<Difference> difference;
  std::string remark;
  // Modules of the first program that ran just before, and were not compared.
  std::vector<std::string> unchecked;

  bool agrees() const { return difference && difference->agrees(); }
};

// One program's run.
struct Observations {
  std::vector<Observation> calls;  // In the order in which they were made.
  Observation ending;
  // The paths whose every call is sure to be among `calls`.
  std::function<bool(const std::string&)> is_complete;
};

// In the first run's order.
std::vector<Comparison> Compare(const Observations& first,
                                const Observations& second,
                                const Measure& measure);

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_DIFF_OBSERVATIONS_H_
