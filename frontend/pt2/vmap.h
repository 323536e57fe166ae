#ifndef WICK_FRONTEND_PT2_VMAP_H_
#define WICK_FRONTEND_PT2_VMAP_H_

#include <vector>

#include "absl/status/status.h"
#include "frontend/pt2/counted_loop.h"
#include "frontend/pt2/scope.h"

namespace wick::pt2 {

// Imports the calls that `vmap` leaves around its function's nodes, in a graph
// that was not decomposed. Each vmap becomes a loop over its batch.
class Vmaps {
 public:
  explicit Vmaps(Scope& scope) : scope_(scope) {}

  static bool Handles(const Node& node);
  absl::Status Import(const Node& node);
  // Checks that each vmap has ended with the graph.
  absl::Status Finish() const;

 private:
  struct Result {
    const Argument* output;
    ir::Value* list;
    ir::Operand dim;
  };
  struct Level {
    CountedLoop loop;
    // An empty batch gets one turn on zeros, for the sizes of its results.
    bool is_empty;
    std::vector<Result> results;
  };

  absl::Status AddBatchDim(const Argument& output, const ir::Operand& batch,
                           int64_t dim);
  absl::Status End();

  Scope& scope_;
  std::vector<Level> levels_;
};

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_VMAP_H_
