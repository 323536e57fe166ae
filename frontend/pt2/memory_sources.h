#ifndef WICK_FRONTEND_PT2_MEMORY_SOURCES_H_
#define WICK_FRONTEND_PT2_MEMORY_SOURCES_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/graph.h"

namespace wick::pt2 {

// Traces values back to those whose memory they may be. ir::AliasAnalysis also
// joins values that merely meet in one operator, which would make a state of
// many a weight that nothing writes.
class MemorySources {
 public:
  explicit MemorySources(const ir::Function& function);

  // With `values` themselves.
  absl::flat_hash_set<const ir::Value*> Behind(
      std::vector<const ir::Value*> values) const;

 private:
  absl::flat_hash_map<const ir::Value*, std::vector<const ir::Value*>> handed_;
};

// The operands whose numbers the node changes.
std::vector<const ir::Value*> WrittenBy(const ir::Node& node);

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_MEMORY_SOURCES_H_
