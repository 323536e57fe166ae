#ifndef WICK_PASSES_ANALYSIS_SIZE_NAMES_H_
#define WICK_PASSES_ANALYSIS_SIZE_NAMES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "ir/program.h"
#include "passes/analysis/execution.h"

namespace wick::analysis {

// Numbers for some of the symbols, by name.
using GivenSizes = std::map<std::string, int64_t>;

// Names the symbols of formulas so that Python could, and so that a name does
// not depend on which sizes are given.
class SizeNames {
 public:
  SizeNames(const ir::Program& program, const GivenSizes& given);

  // "x_1" for a dimension of the input `x`, and "x" if `dim` is negative.
  std::string OfInput(std::string_view path, int dim);
  std::string OfLength(std::string_view path);
  // "nonzero_0", "nonzero2_0", or "cache_1" for a state. `site` is the node
  // that has called the value's function, if any.
  std::string OfValue(const ir::Value& value, int dim, const ir::Node* site);
  // "turns", "turns2".
  std::string OfTurns(const ir::Node& loop, const ir::Node* site);

  std::optional<int64_t> Given(const std::string& name) const;
  // Fails if a size was given for a name that has not come up.
  absl::Status CheckGiven() const;

  // In the order in which they came up, and without values.
  const std::vector<Execution::Symbol>& symbols() const { return symbols_; }

 private:
  std::string Add(std::string name, std::string meaning);
  std::string Stem(const ir::Node& node, const ir::Node* site) const;

  GivenSizes given_;
  absl::flat_hash_map<const ir::Node*, int> ordinals_;
  std::map<std::pair<std::string, std::string>, std::string> names_;
  std::set<std::string> taken_ = {"max", "min"};
  std::vector<Execution::Symbol> symbols_;
};

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_SIZE_NAMES_H_
