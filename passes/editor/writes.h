#ifndef WICK_PASSES_EDITOR_WRITES_H_
#define WICK_PASSES_EDITOR_WRITES_H_

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ir/program.h"

// Finds the writes in place that an edit would lose, or aim at a weight.
namespace wick::editing {

using NodeSet = absl::flat_hash_set<const ir::Node*>;

// Unlike ir::EffectsOf, it takes a foreign operator's schema at its word.
std::vector<ir::Value*> WrittenBy(const ir::Node& node);

// One of `leaving` whose write can be seen other than through their results.
const ir::Node* FindObservedWrite(const ir::Function& function,
                                  const NodeSet& leaving);

// The nodes that write to a weight, or to a view of one.
std::vector<const ir::Node*> FindWritesToWeights(const ir::Program& program);

}  // namespace wick::editing

#endif  // WICK_PASSES_EDITOR_WRITES_H_
