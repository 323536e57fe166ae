#ifndef WICK_FRONTEND_CAPTURE_PATH_MERGING_H_
#define WICK_FRONTEND_CAPTURE_PATH_MERGING_H_

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"

namespace wick::capture {

// A value that a path hands on. Null where nothing will read it.
using Output = std::optional<ir::Operand>;

struct Run {
  ir::Region*
      region;  // Straight code, with a guard for each answer that it got.
  std::vector<Output> outputs;  // None if it ends in a raise.
};

// Module calls that were recorded again, and the records that stand for them.
using CallAliases =
    absl::flat_hash_map<const ir::ModuleCall*, const ir::ModuleCall*>;

// Makes one piece of code, before `place`, of runs from the same start. What
// they begin with is kept once, and guards that disagree become an `if`:
//
//   %a = f(%x)          %a' = f(%x)             %a = f(%x)
//   guard %a == true    guard %a' == false  =>  %y = if %a { yield g(%x) }
//   %y = g(%x)          %y' = h(%x)                  else { yield h(%x) }
//
// A run that parts from an earlier one at any other node is left out, so a
// guard stays in its place. Runs that raise come last, and the first run keeps
// its values. Returns the outputs, which are of `types`.
std::vector<Output> MergeRuns(std::vector<Run> runs,
                              const std::vector<ir::Type>& types,
                              ir::Node& place, CallAliases& aliases);

// The operand, or else a new placeholder before `place`.
ir::Operand OrPlaceholder(const Output& output, const ir::Type& type,
                          ir::Node& place);

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_PATH_MERGING_H_
