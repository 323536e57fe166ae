#ifndef WICK_PASSES_GRAPH_PRUNE_MASK_OPTIONS_H_
#define WICK_PASSES_GRAPH_PRUNE_MASK_OPTIONS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "passes/graph/prune/prune.pb.h"
#include "passes/transform/sites.h"

namespace wick::pruning {

// The options of a mask, once they are checked.
struct MaskOptions {
  static absl::StatusOr<MaskOptions> Of(const PruneOptions::Mask& given,
                                        transform::Role role);

  bool is_random() const { return given.method() == PruneOptions::RANDOM; }
  std::string ToString() const;

  PruneOptions::Mask given;
  // For a pattern: `kept` of each `run`.
  int32_t kept = 0;
  int32_t run = 0;
};

}  // namespace wick::pruning

#endif  // WICK_PASSES_GRAPH_PRUNE_MASK_OPTIONS_H_
