#ifndef WICK_PASSES_GRAPH_OUTLINE_MODULES_BOUND_INDEX_H_
#define WICK_PASSES_GRAPH_OUTLINE_MODULES_BOUND_INDEX_H_

#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/facts.h"

namespace wick::outlining {

// The bounds at each point of a walk, by their symbols. A call concerns few of
// them.
class BoundIndex {
 public:
  // For each visit of WalkWithFacts.
  void Update(const ir::Node& node, const ir::Facts& facts);

  // At least all that have only these symbols, in the order of their first
  // mention.
  std::vector<ir::Facts::Bound> About(const std::set<std::string>& symbols);

 private:
  struct Entry {
    std::string symbol;
    ir::Facts::Bound bound;
  };
  struct Start {
    size_t entry_count;
    size_t mark;
  };

  void Add(ir::Facts::Bound bound);

  std::vector<Entry> entries_;
  absl::flat_hash_map<std::string, std::vector<size_t>> by_symbol_;
  absl::flat_hash_map<const ir::Node*, Start> starts_;
  size_t mark_ = 0;
};

}  // namespace wick::outlining

#endif  // WICK_PASSES_GRAPH_OUTLINE_MODULES_BOUND_INDEX_H_
