#ifndef WICK_FRONTEND_CAPTURE_NODE_COMPARISON_H_
#define WICK_FRONTEND_CAPTURE_NODE_COMPARISON_H_

#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"

namespace wick::capture {

// Tells whether some nodes are another recording of others.
class NodeComparison {
 public:
  bool Same(const ir::Node& kept, const ir::Node& copy);
  bool Same(const ir::Region& kept, const ir::Region& copy);

  // The module call of each copied node, and that of the node it copies.
  std::vector<std::pair<const ir::ModuleCall*, const ir::ModuleCall*>> calls;

 private:
  bool Pair(const std::vector<ir::Value*>& kept,
            const std::vector<ir::Value*>& copies);

  absl::flat_hash_map<const ir::Value*, ir::Value*> kept_;
};

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_NODE_COMPARISON_H_
