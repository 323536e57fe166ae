#ifndef WICK_FRONTEND_CAPTURE_RUN_SYMBOLS_H_
#define WICK_FRONTEND_CAPTURE_RUN_SYMBOLS_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "frontend/capture/path.h"
#include "ir/graph.h"

namespace wick::capture {

// Each run of a stretch makes up its own symbols. Where runs are merged, the
// nodes that follow must speak of the size that was kept, or what is known of
// it would be lost to them.
class RunSymbols {
 public:
  // Before the runs are merged.
  void Add(const Path& run);
  // Afterwards: renames the symbols in `types`, and in the nodes after `start`.
  void Unify(const ir::Node& start, std::vector<ir::Type>& types) const;

 private:
  struct Birth {
    ir::WeakValue value;
    int dim;  // Negative for an int.
  };

  absl::flat_hash_map<std::string, Birth> births_;
};

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_RUN_SYMBOLS_H_
